// Code objects and launches. loader.py reads the real code object, whose metadata decides what a
// launch may be, and builds the same kernels for the host, which is what then runs.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

enum { MAX_ARGUMENT_BYTES = 4096, MAX_BLOCK_THREADS = 1024, MAX_GRID_Y_Z = 65536 };

// RaHostLaunch of kernels/host/abi.h, which is C++.
typedef struct {
  const void* runtime;
  unsigned grid[3], threads;
  unsigned long long argument_bytes;
} HostLaunch;

// RaRawLaunch of kernels/host/raw_abi.h, for a user's own kernel.
typedef struct {
  const void* runtime;
  unsigned grid[3], block[3], shared_bytes;
} RawLaunch;

// `_Description` of loader.py.
typedef struct {
  const char* (*entry)(const void* shape, const char* arguments, uint64_t first, uint64_t last);
  const void* runtime;
  unsigned argument_bytes, launch_bound, shared_bytes, private_bytes, registers, is_raw;
  unsigned pointer_count;
  unsigned short pointer_offsets[MAX_ARGUMENT_BYTES / sizeof(void*)];
} Description;

typedef struct ihipModule_t {
  int device;
} Module;

typedef struct ihipModuleSymbol_t {
  Module* module;
  char* name;
  Description is;
} Function;

// loader.py fills these in. They take the GIL, so they are called without the runtime's lock.
hipError_t (*standin_load)(Module*, const void* image, const char* arch, size_t shared_bytes);
hipError_t (*standin_describe)(Module*, const char* name, Description*);
hipError_t (*standin_variable)(Module*, const char* name, void** address, size_t* bytes);
void (*standin_unload)(Module*);

// From the interpreter that loaded this library; declared here so that Python.h is not needed.
int PyGILState_Ensure(void);
void PyGILState_Release(int);
int PyRun_SimpleStringFlags(const char*, void*);

static void import_loader(void) {
  const int state = PyGILState_Ensure();
  if (PyRun_SimpleStringFlags("__import__('tests.standins.loader')", NULL)) abort();
  PyGILState_Release(state);
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  Module* loaded;
  {
    ENTER_WITH_DEVICE();
    REQUIRE(image, hipErrorInvalidValue, "no image");
    if (standin_memory_is_full()) return standin_fail(hipErrorOutOfMemory);
    loaded = standin_new_handle("module", sizeof *loaded);
    loaded->device = standin_current;
  }
  if (!standin_unload) import_loader();
  const hipError_t status = standin_load(loaded, image, standin_devices[loaded->device].arch,
                                         standin_shared_bytes(loaded->device));
  if (status) {
    LOCK();
    standin_kill(loaded);
    return standin_fail(status);
  }
  *module = loaded;
  return hipSuccess;
}

// It does not wait for the module's launches, which then fault.
hipError_t hipModuleUnload(hipModule_t module) {
  {
    ENTER_WITH_DEVICE();
    REQUIRE(standin_is_live("module", module), hipErrorNotFound, "dead module");
    standin_kill(module);
  }
  standin_unload(module);
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  Function* found;
  {
    ENTER_WITH_DEVICE();
    REQUIRE(standin_is_live("module", module), hipErrorInvalidHandle, "dead module");
    REQUIRE(module->device == standin_current, hipErrorInvalidDevice,
            "the module was loaded on device %d", module->device);
    found = standin_new_handle("function", sizeof *found);
    found->module = module;
    found->name = strdup(name);
  }
  const hipError_t status = standin_describe(module, name, &found->is);
  if (status) return standin_fail(status);
  *function = found;
  return hipSuccess;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t* address, size_t* bytes, hipModule_t module,
                              const char* name) {
  {
    ENTER_WITH_DEVICE();
    REQUIRE(standin_is_live("module", module), hipErrorInvalidHandle, "dead module");
    REQUIRE(module->device == standin_current, hipErrorInvalidDevice,
            "the module was loaded on device %d", module->device);
  }
  const hipError_t status = standin_variable(module, name, address, bytes);
  if (status) return standin_fail(status);
  LOCK();
  standin_adopt(module->device, *address, *bytes);
  return hipSuccess;
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute which, hipFunction_t function) {
  ENTER_WITH_DEVICE();
  REQUIRE(standin_is_live("function", function), hipErrorInvalidDeviceFunction, "dead function");
  switch (which) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = function->is.launch_bound; break;
    case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = function->is.shared_bytes; break;
    case HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: *value = 0; break;
    case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = function->is.private_bytes; break;
    case HIP_FUNC_ATTRIBUTE_NUM_REGS: *value = function->is.registers; break;
    default: REQUIRE(false, hipErrorNotSupported, "attribute %d is not modelled", which);
  }
  return hipSuccess;
}

typedef struct {
  const Function* function;
  // Both begin with the runtime and the grid.
  union {
    HostLaunch own;
    RawLaunch raw;
  } shape;
  char arguments[MAX_ARGUMENT_BYTES];
} Launch;

static const char* run_launch(void* data) {
  const Launch* launch = data;
  const Function* function = launch->function;
  const unsigned* grid = launch->shape.own.grid;
  const uint64_t blocks = (uint64_t)grid[0] * grid[1] * grid[2];
  const char* fault = standin_is_live("module", function->module)
                          ? function->is.entry(&launch->shape, launch->arguments, 0, blocks)
                          : "its module was unloaded while it was queued";
  if (!fault) return NULL;
  static char message[1024];
  snprintf(message, sizeof message, "%s: %s", function->name, fault);
  return message;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  ENTER_WITH_DEVICE();
  REQUIRE(standin_is_live("function", function) && standin_is_live("module", function->module),
          hipErrorInvalidHandle, "dead function");
  const Description* is = &function->is;
  const int device = standin_stream_device(stream);
  REQUIRE(device >= 0, hipErrorContextIsDestroyed, "dead stream");
  REQUIRE(device == function->module->device, hipErrorInvalidDevice,
          "%s was loaded on device %d, and the stream is on %d", function->name,
          function->module->device, device);

  const uint64_t threads = (uint64_t)block_x * block_y * block_z;
  REQUIRE(grid_x && grid_y && grid_z && threads, hipErrorInvalidValue, "an empty grid or block");
  REQUIRE(grid_x <= INT32_MAX && grid_y <= MAX_GRID_Y_Z && grid_z <= MAX_GRID_Y_Z,
          hipErrorInvalidValue, "the grid is too large");
  REQUIRE((uint64_t)grid_x * block_x <= UINT32_MAX, hipErrorInvalidConfiguration,
          "grid * block reaches 2^32");
  REQUIRE(threads <= MAX_BLOCK_THREADS, hipErrorInvalidValue, "the block is too large");
  REQUIRE(threads <= is->launch_bound, hipErrorLaunchFailure, "%s has a launch bound of %u",
          function->name, is->launch_bound);
  REQUIRE((size_t)shared_bytes + is->shared_bytes <= standin_shared_bytes(device),
          hipErrorInvalidValue, "too much shared memory");

  REQUIRE(!(parameters && extra), hipErrorInvalidValue, "both kernelParams and extra");
  REQUIRE(!parameters && (is->is_raw || (threads == block_x && !shared_bytes)), hipErrorNotSupported,
          "arguments must be packed, and only users' kernels have block axes or dynamic shared memory");
  REQUIRE(!extra || (extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
                     extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == HIP_LAUNCH_PARAM_END),
          hipErrorInvalidValue, "extra is not [BUFFER_POINTER, p, BUFFER_SIZE, &size, END]");
  const size_t bytes = extra ? *(size_t*)extra[3] : 0;
  REQUIRE(bytes == is->argument_bytes, hipErrorInvalidValue,
          "%s takes %u bytes of arguments, not %zu", function->name, is->argument_bytes, bytes);

  Launch launch;
  launch.function = function;
  launch.shape.own = (HostLaunch){is->runtime, {grid_x, grid_y, grid_z}, block_x, bytes};
  if (is->is_raw)
    launch.shape.raw =
        (RawLaunch){is->runtime, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
  if (extra) memcpy(launch.arguments, extra[1], bytes);
  // A GPU would fault later, and only if the kernel followed the pointer.
  for (unsigned i = 0; i < is->pointer_count; ++i) {
    void* pointer;
    memcpy(&pointer, launch.arguments + is->pointer_offsets[i], sizeof pointer);
    REQUIRE(!pointer || standin_reaches(device, pointer, 0), hipErrorIllegalAddress,
            "%s: the pointer at byte %u is in no allocation of device %d", function->name,
            is->pointer_offsets[i], device);
  }
  standin_submit(stream, run_launch, &launch, offsetof(Launch, arguments) + bytes);
  return hipSuccess;
}
