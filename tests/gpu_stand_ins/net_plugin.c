/* A stand-in for aws-ofi-nccl's libnccl-net.so. It only finds the EFAs, as libfabric would. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

/* How many EFAs this process may open. */
int standInEfas(void) {
  char pattern[4096];
  glob_t found = {0};
  snprintf(pattern, sizeof pattern, "%s/dev/infiniband/uverbs*", getenv("STAND_IN_ROOT") ?: "");
  int count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
  globfree(&found);
  return count;
}
