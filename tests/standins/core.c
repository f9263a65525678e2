// The lock, errors and handles.

#include "core.h"

#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Recursive, so that one library can call another's API.
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic pid_t started_in;
static _Thread_local hipError_t last_error;
_Thread_local int standin_depth;

int standin_enter(void) {
  if (started_in && started_in != getpid()) {
    standin_explain("fork", "HIP was called in a child forked after it started: undefined");
    abort();
  }
  pthread_mutex_lock(&lock);
  ++standin_depth;
  if (!started_in) {
    started_in = getpid();
    standin_read_devices();
  }
  return 0;
}

void standin_leave(const int* entered) {
  --standin_depth;
  pthread_mutex_unlock(&lock);
}

void standin_explain(const char* call, const char* format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "stand-in: %s: ", call);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
}

hipError_t standin_fail(hipError_t error) { return last_error = error; }

// As from HIP 7 on, a later success does not clear a failure.
hipError_t hipPeekAtLastError(void) { return last_error; }

hipError_t hipGetLastError(void) {
  const hipError_t error = last_error;
  last_error = hipSuccess;
  return error;
}

typedef struct {
  const void* address;
  const char* kind;
} Handle;

static void* live_handles;

static int by_address(const void* first, const void* second) {
  const void *a = ((const Handle*)first)->address, *b = ((const Handle*)second)->address;
  return (a > b) - (a < b);
}

void* standin_new_handle(const char* kind, size_t bytes) {
  void* object = calloc(1, bytes);
  Handle* handle = malloc(sizeof *handle);
  *handle = (Handle){object, kind};
  tsearch(handle, &live_handles, by_address);
  return object;
}

bool standin_is_live(const char* kind, const void* handle) {
  Handle** found = tfind(&(Handle){.address = handle}, &live_handles, by_address);
  return found && !strcmp((*found)->kind, kind);
}

typedef struct {
  const char* kind;
  long count;
} Tally;

static void add_to_tally(const void* node, VISIT visit, void* data) {
  Tally* tally = data;
  if (visit == postorder || visit == leaf)
    tally->count += !strcmp((*(Handle* const*)node)->kind, tally->kind);
}

long standin_count(const char* kind) {
  LOCK();
  Tally tally = {kind, 0};
  twalk_r(live_handles, add_to_tally, &tally);
  return tally.count;
}

void standin_kill(const void* handle) {
  Handle* entry = *(Handle**)tfind(&(Handle){.address = handle}, &live_handles, by_address);
  tdelete(entry, &live_handles, by_address);
  free(entry);
}
