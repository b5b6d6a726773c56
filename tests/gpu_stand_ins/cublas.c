/* A stand-in for libcublas.so.12, with the ABI of cublas_api.h. It multiplies column-major matrices in which each
 * column holds one value, and refuses any others. */
#include <stdlib.h>

#include "device.h"

enum { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { OP_N = 0, TF32_TENSOR_OP_MATH = 3 };
typedef union { uint32_t word; float value; } Number;
typedef struct { double flops; } Handle;

int cublasCreate_v2(Handle **handle) {
  int device;
  if (cuCtxGetDevice(&device)) return NOT_INITIALIZED;
  *handle = malloc(sizeof **handle);
  (*handle)->flops = 50e12;
  return SUCCESS;
}

int cublasSetMathMode(Handle *handle, int mode) {
  handle->flops = mode == TF32_TENSOR_OP_MATH ? 400e12 : 50e12;
  return SUCCESS;
}

int cublasSgemm_v2(Handle *handle, int op_a, int op_b, int m, int n, int k, const float *alpha, uint64_t a, int lda,
                   uint64_t b, int ldb, const float *beta, uint64_t c, int ldc) {
  Runs left, right;
  size_t at = 0;
  float row = 0;
  if (op_a != OP_N || op_b != OP_N || lda != m || ldb != k || ldc != m || *beta) return NOT_SUPPORTED;
  if (standInRead(a, (size_t)m * k, &left) || standInRead(b, (size_t)k * n, &right)) return INVALID_VALUE;
  if (standInHasFault("no-product")) return EXECUTION_FAILED;
  for (int i = 0; i < left.count; at = left.run[i++].end) {
    if (left.run[i].end % m) return NOT_SUPPORTED;
    row += (left.run[i].end - at) / m * (Number){left.run[i].word}.value;
  }
  at = 0;
  for (int i = 0; i < right.count; at = right.run[i++].end) {
    Number product = {.value = *alpha * row * (Number){right.run[i].word}.value};
    if (right.run[i].end % k) return NOT_SUPPORTED;
    if (cuMemsetD32_v2(c + 4 * (at / k * m), product.word, (right.run[i].end - at) / k * m)) return INVALID_VALUE;
  }
  if (standInHasFault("wrong-product")) cuMemsetD32_v2(c + 4 * ((size_t)m * n / 3 * 2), 0, 1);
  standInSpend(2.0 * m * n * k / handle->flops * (standInHasFault("slow-product") ? 2 : 1));
  return SUCCESS;
}

int cublasDestroy_v2(Handle *handle) { return free(handle), SUCCESS; }
