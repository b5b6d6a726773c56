/* A stand-in for libcuda.so.1: the calls of CUDA's driver API that store, read and time, with its error codes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100,
       INVALID_DEVICE = 101, INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };

#define MAX_DEVICES 16
#define MAX_BUFFERS 64
#define DEVICE_MEMORY (80ULL << 30)
#define MEMORY_RATE 3e12
/* An address is a buffer's number, from 1, above an offset. As on a GPU, the host cannot follow it. */
#define OFFSET_BITS 40

static int devices;
static int contexts[MAX_DEVICES];
static __thread int *current;
static Runs buffers[MAX_BUFFERS];
static double device_clock;

int cuInit(unsigned flags) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (flags) return INVALID_VALUE;
  devices = visible ? *visible != 0 : 8;
  for (; visible && *visible && devices < MAX_DEVICES; visible++) devices += *visible == ',';
  return devices ? SUCCESS : NO_DEVICE;
}

static int check_device(int device) {
  return !devices ? NOT_INITIALIZED : device < 0 || device >= devices ? INVALID_DEVICE : SUCCESS;
}

int cuDeviceGetCount(int *count) {
  *count = devices;
  return check_device(0);
}

int cuDeviceGetName(char *name, int length, int device) {
  snprintf(name, length, "Stand-in GPU");
  return check_device(device);
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  if (!check_device(device)) *context = &contexts[device];
  return check_device(device);
}

int cuCtxSetCurrent(void *context) {
  int *given = context;
  if (given && (given < contexts || given >= contexts + devices)) return INVALID_CONTEXT;
  current = given;
  return SUCCESS;
}

int cuCtxGetDevice(int *device) {
  if (current) *device = current - contexts;
  return current ? SUCCESS : INVALID_CONTEXT;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  if (!current) return INVALID_CONTEXT;
  if (!bytes) return INVALID_VALUE;
  int slot = 0;
  while (slot < MAX_BUFFERS && buffers[slot].count) slot++;
  if (bytes > DEVICE_MEMORY || slot == MAX_BUFFERS) return OUT_OF_MEMORY;
  buffers[slot] = (Runs){1, {{(bytes + 3) / 4, 0xdeadbeef}}}; /* New memory is not cleared. */
  *address = (uint64_t)(slot + 1) << OFFSET_BITS;
  return SUCCESS;
}

int standInHasFault(const char *fault) {
  char wanted[64];
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  int number = current - contexts;
  for (int skip = number; visible && skip; skip--) visible = strchr(visible, ',') + 1;
  snprintf(wanted, sizeof wanted, "%s:%d", fault, visible ? atoi(visible) : number);
  return !strcmp(getenv("STAND_IN_FAULT") ?: "", wanted);
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
  if (!current) return INVALID_CONTEXT;
  *total = DEVICE_MEMORY;
  *free = DEVICE_MEMORY - (standInHasFault("shared") ? 40ULL << 30 : 500 << 20);
  return SUCCESS;
}

static int locate(uint64_t address, size_t words, Runs **buffer, size_t *start) {
  uint64_t number = address >> OFFSET_BITS;
  if (!current) return INVALID_CONTEXT;
  if (number < 1 || number > MAX_BUFFERS || !buffers[number - 1].count || address % 4) return INVALID_VALUE;
  *buffer = &buffers[number - 1];
  *start = (address - (number << OFFSET_BITS)) / 4;
  return *start + words > (*buffer)->run[(*buffer)->count - 1].end ? INVALID_VALUE : SUCCESS;
}

int cuMemFree_v2(uint64_t address) {
  Runs *buffer;
  size_t start;
  int status = locate(address, 0, &buffer, &start);
  if (!status && !start) buffer->count = 0;
  return status ?: start ? INVALID_VALUE : SUCCESS;
}

/* Continues `runs` with `word` up to `end`, if they do not reach that far yet. */
static void extend(Runs *runs, size_t end, uint32_t word) {
  if (end <= (runs->count ? runs->run[runs->count - 1].end : 0)) return;
  if (!runs->count || runs->run[runs->count - 1].word != word) runs->count++;
  if (runs->count > MAX_RUNS) abort();
  runs->run[runs->count - 1].end = end;
  runs->run[runs->count - 1].word = word;
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

int cuMemsetD32_v2(uint64_t address, unsigned word, size_t words) {
  Runs *buffer, changed = {0};
  size_t start;
  int status = locate(address, words, &buffer, &start);
  if (status) return status;
  for (int i = 0; i < buffer->count; i++) extend(&changed, smaller(buffer->run[i].end, start), buffer->run[i].word);
  extend(&changed, start + words, word);
  for (int i = 0; i < buffer->count; i++) extend(&changed, buffer->run[i].end, buffer->run[i].word);
  *buffer = changed;
  return SUCCESS;
}

int cuMemsetD8_v2(uint64_t address, unsigned char byte, size_t bytes) {
  return bytes % 4 ? INVALID_VALUE : cuMemsetD32_v2(address, byte * 0x01010101u, bytes / 4);
}

int standInRead(uint64_t address, size_t words, Runs *runs) {
  Runs *buffer;
  size_t start;
  int status = locate(address, words, &buffer, &start);
  memset(runs, 0, sizeof *runs);
  for (int i = 0; !status && i < buffer->count; i++)
    if (buffer->run[i].end > start) extend(runs, smaller(buffer->run[i].end - start, words), buffer->run[i].word);
  return status;
}

int cuMemcpyDtoH_v2(void *host, uint64_t address, size_t bytes) {
  Runs runs;
  size_t at = 0;
  int status = bytes % 4 ? INVALID_VALUE : standInRead(address, bytes / 4, &runs);
  for (int i = 0; !status && i < runs.count; i++) {
    const uint32_t word = runs.run[i].word;
    for (const size_t end = runs.run[i].end; at < end; at++) ((uint32_t *)host)[at] = word;
  }
  return status;
}

void standInSpend(double seconds) { device_clock += seconds; }

int cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  Runs runs;
  size_t at = 0;
  int status = bytes % 4 ? INVALID_VALUE : standInRead(from, bytes / 4, &runs);
  for (int i = 0; !status && i < runs.count; at = runs.run[i++].end)
    status = cuMemsetD32_v2(to + 4 * at, runs.run[i].word, runs.run[i].end - at);
  standInSpend(2.0 * bytes / MEMORY_RATE * (standInHasFault("slow-memory") ? 2 : 1));
  return status;
}

/* An event is the time at which it was recorded, or -1. Work is done at once, so nothing has to wait for one. */
int cuEventCreate(double **event, unsigned flags) {
  if (!current) return INVALID_CONTEXT;
  if (flags) return INVALID_VALUE;
  *event = malloc(sizeof **event);
  **event = -1;
  return SUCCESS;
}

int cuEventRecord(double *event, void *stream) {
  if (!event || stream) return INVALID_HANDLE;
  *event = device_clock;
  return SUCCESS;
}

int cuEventSynchronize(double *event) { return event ? SUCCESS : INVALID_HANDLE; }

int cuEventElapsedTime(float *milliseconds, double *start, double *end) {
  if (!start || !end || *start < 0 || *end < 0) return INVALID_HANDLE;
  *milliseconds = (*end - *start) * 1000;
  return SUCCESS;
}
