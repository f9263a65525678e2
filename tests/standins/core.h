// What every stand-in library shares: devices, live handles, allocations and late work.
// It lives in libamdhip64, which the other libraries link to, as AMD's do.
#pragma once

#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>

// ---- core.c

// Starts the runtime, and holds its one lock until the function returns.
#define LOCK() const int entered __attribute__((cleanup(standin_leave))) = standin_enter()
// Opens an API function, which a test can then make fail. Each library has its own FAILURE.
#define ENTER_AS(call)                                      \
  LOCK();                                                   \
  const hipError_t planned = standin_planned_failure(call); \
  if (planned) return FAILURE
#define ENTER() ENTER_AS(__func__)
#ifndef FAILURE
#define FAILURE planned
#endif
// 1 in a call from outside, and more where one stand-in calls another.
extern _Thread_local int standin_depth;
int standin_enter(void);
void standin_leave(const int* entered);

// Says on stderr why a call is refused, since a status alone makes a poor test failure.
#define REQUIRE_OR(status, condition, ...) \
  do if (!(condition)) return standin_explain(__func__, __VA_ARGS__), (status); while (0)
#define REQUIRE(condition, error, ...) REQUIRE_OR(standin_fail(error), condition, __VA_ARGS__)
void standin_explain(const char* call, const char* format, ...)
    __attribute__((format(printf, 2, 3)));
// Keeps `error` for hipGetLastError, and returns it.
hipError_t standin_fail(hipError_t error);

// A handle's address is never used twice, so a dead one stays dead. `kind` is any fixed name.
void* standin_new_handle(const char* kind, size_t bytes);
bool standin_is_live(const char* kind, const void* handle);
void standin_kill(const void* handle);

// How many handles of a kind are alive.
long standin_count(const char* kind);

// ---- faults.c

hipError_t standin_planned_failure(const char* call);
// Asked once for each allocation, those of the libraries and of modules included.
bool standin_memory_is_full(void);

// ---- devices.c

enum { MAX_DEVICES = 16 };

typedef struct {
  char name[256], arch[256];
  int compute_units, integrated;
  size_t memory_bytes, used_bytes;
} Device;

extern Device standin_devices[MAX_DEVICES];
extern int standin_device_count;
extern _Thread_local int standin_current;
void standin_read_devices(void);
size_t standin_shared_bytes(int device);

#define ENTER_WITH_DEVICE() \
  ENTER();                  \
  if (!standin_device_count) return standin_fail(hipErrorNoDevice)

// ---- memory.c

// Whether `bytes` from `address` lie in one live allocation that `device` may use.
bool standin_reaches(int device, const void* address, size_t bytes);

// Makes a module's variable part of a device's memory, for good.
void standin_adopt(int device, void* address, size_t bytes);

// ---- queue.c

// The device of a live stream, the current one for the null stream, or else -1.
int standin_stream_device(hipStream_t stream);
// Does a piece of work. Returns null, or the fault that the next synchronization reports.
typedef const char* Work(void* data);
// Queues `work` on a live stream, with a copy of `data`. It runs only once something waits for it.
void standin_submit(hipStream_t stream, Work* work, const void* data, size_t bytes);
hipError_t standin_finish_stream(hipStream_t stream);
hipError_t standin_finish_device(int device);
// What a synchronous copy does first: it fails, and spoils the capture, if any device has one.
hipError_t standin_refuse_in_capture(void);
// Leaves no queued work and no capture.
void standin_end_all_work(void);

// What hipblasLtCreate does, for MIOpen and on some chips for rocBLAS: it may end the process.
void standin_start_hipblaslt(void);

// rocblas_set_stream queries the handle's earlier stream, which HIP 7 follows without a check.
#define EARLIER_STREAM_LIVES(handle) (standin_stream_device((handle)->stream) >= 0)
