/* What the stand-ins for NCCL and cuBLAS need from the stand-in for the CUDA driver. */
#include <stddef.h>
#include <stdint.h>

#define MAX_RUNS 64

/* Memory as runs of equal 32-bit words, so that a buffer of 512 MiB takes about a kilobyte. */
typedef struct {
  int count;
  struct { size_t end; uint32_t word; } run[MAX_RUNS]; /* `end` is the index of the first word after the run. */
} Runs;

/* Each returns a CUresult. */
int standInRead(uint64_t address, size_t words, Runs *runs);
int cuMemsetD32_v2(uint64_t address, unsigned word, size_t words);
int cuCtxGetDevice(int *device);

/* Whether the variable STAND_IN_FAULT is `<fault>:<the number of this thread's GPU on its node>`. */
int standInHasFault(const char *fault);

/* Moves the clock that events record. */
void standInSpend(double seconds);
