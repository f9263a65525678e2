// Allocations and copies. Device memory is host memory that starts as 0xFF bytes (NaN in every
// float type), has an unmapped page on either side, and is never mapped again once it is freed.

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core.h"

enum { PAGE = 4096, ALIGNMENT = 256, POISON = 0xFF };
// Poisoning the middle of a huge block would make the host find real memory for all of it.
enum { POISONED_AT_EACH_END = 64 << 20 };
// Owners other than a device's index.
enum { PINNED = -1, PAGEABLE = -2, NOWHERE = -3 };

typedef struct {
  char *mapping, *start;
  size_t mapped_bytes, bytes;
  int owner;
  bool freed;
  // An APU's kernels and copies take it as their own, but it is not counted in their pool.
  bool from_host;
  // What `standin_count` counts, unless the block is a library's own.
  void* token;
} Allocation;

static void* allocations;

static int by_mapping(const void* first, const void* second) {
  const Allocation *a = first, *b = second;
  if (a->mapping >= b->mapping + b->mapped_bytes) return 1;
  return b->mapping >= a->mapping + a->mapped_bytes ? -1 : 0;
}

static Allocation* around(const void* address) {
  const Allocation probe = {.mapping = (char*)address, .mapped_bytes = 1};
  Allocation** found = tfind(&probe, &allocations, by_mapping);
  return found ? *found : NULL;
}

static int owner_of(const void* address, size_t bytes) {
  const Allocation* block = around(address);
  if (!block) return (size_t)address < PAGE ? NOWHERE : PAGEABLE;
  const size_t offset = (const char*)address - block->start;
  const bool inside = offset <= block->bytes && bytes <= block->bytes - offset;
  return inside && !block->freed ? block->owner : NOWHERE;
}

bool standin_reaches(int device, const void* address, size_t bytes) {
  const int owner = owner_of(address, bytes);
  return owner == device || owner == PINNED;
}

void standin_adopt(int device, void* address, size_t bytes) {
  if (around(address)) return;
  Allocation* block = malloc(sizeof *block);
  *block = (Allocation){address, address, bytes, bytes, device, false};
  tsearch(block, &allocations, by_mapping);
}

// From ROCm 6 on, an address that HIP does not know is no error.
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  ENTER_WITH_DEVICE();
  REQUIRE(address, hipErrorInvalidValue, "a null address");
  const int owner = owner_of(address, 1);
  *attributes = (hipPointerAttribute_t){.type = hipMemoryTypeUnregistered, .device = hipInvalidDeviceId};
  if (owner >= PINNED) {
    attributes->type = owner == PINNED ? hipMemoryTypeHost : hipMemoryTypeDevice;
    attributes->device = owner == PINNED ? 0 : owner;
    attributes->devicePointer = (void*)address;
  }
  return hipSuccess;
}

static size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

static hipError_t allocate(void** address, size_t bytes, int owner) {
  *address = NULL;
  if (!bytes) return hipSuccess;
  if (standin_memory_is_full()) return standin_fail(hipErrorOutOfMemory);
  const bool is_callers = standin_depth == 1;
  const size_t usable = round_up(bytes, PAGE);
  char* mapping = mmap(NULL, usable + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping + PAGE, usable, PROT_READ | PROT_WRITE))
    return standin_fail(hipErrorOutOfMemory);
  const size_t end = usable / 2 < POISONED_AT_EACH_END ? usable / 2 : POISONED_AT_EACH_END;
  if (is_callers) {
    memset(mapping + PAGE, POISON, end);
    memset(mapping + PAGE + usable - end, POISON, end);
  }
  // The block ends as near to the unmapped page as its alignment allows.
  *address = mapping + PAGE + usable - round_up(bytes, ALIGNMENT);
  Allocation* block = malloc(sizeof *block);
  *block = (Allocation){mapping, *address, usable + 2 * PAGE, bytes, owner, false};
  if (is_callers) block->token = standin_new_handle("allocation", 1);
  tsearch(block, &allocations, by_mapping);
  if (owner >= 0) standin_devices[owner].used_bytes += bytes;
  return hipSuccess;
}

// Like the real calls, this first waits for the devices that could be using the block.
static hipError_t release(void* address, bool pinned) {
  if (!address) return hipSuccess;
  Allocation* block = around(address);
  REQUIRE(block && block->start == address &&
              (block->owner == PINNED || block->from_host) == pinned,
          hipErrorInvalidValue, "%p is not the start of such an allocation", address);
  REQUIRE(!block->freed, hipErrorInvalidValue, "%p was freed already", address);
  hipError_t status = hipSuccess;
  for (int device = 0; device < standin_device_count; ++device)
    if (pinned || device == block->owner) status = standin_finish_device(device) ?: status;
  mmap(block->mapping, block->mapped_bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
       0);
  block->freed = true;
  if (block->token) standin_kill(block->token);
  if (!pinned) standin_devices[block->owner].used_bytes -= block->bytes;
  return status;
}

hipError_t hipMemGetInfo(size_t* available, size_t* total) {
  ENTER_WITH_DEVICE();
  *total = standin_devices[standin_current].memory_bytes;
  *available = *total - standin_devices[standin_current].used_bytes;
  return hipSuccess;
}

hipError_t hipMalloc(void** address, size_t bytes) {
  ENTER_WITH_DEVICE();
  const Device* device = &standin_devices[standin_current];
  *address = NULL;
  if (bytes > device->memory_bytes - device->used_bytes) return standin_fail(hipErrorOutOfMemory);
  return allocate(address, bytes, standin_current);
}

hipError_t hipHostMalloc(void** address, size_t bytes, unsigned flags) {
  ENTER_WITH_DEVICE();
  Device* device = &standin_devices[standin_current];
  if (!device->integrated || flags != hipHostMallocNonCoherent)
    return allocate(address, bytes, PINNED);
  const hipError_t status = allocate(address, bytes, standin_current);
  if (*address) around(*address)->from_host = true, device->used_bytes -= bytes;
  return status;
}

hipError_t hipFree(void* address) {
  ENTER_WITH_DEVICE();
  return release(address, false);
}

hipError_t hipHostFree(void* address) {
  ENTER_WITH_DEVICE();
  return release(address, true);
}

typedef struct {
  void* to;
  const void* from;
  size_t bytes;
} Copy;

static const char* run_copy(void* data) {
  const Copy* copy = data;
  if (owner_of(copy->to, copy->bytes) == NOWHERE || owner_of(copy->from, copy->bytes) == NOWHERE)
    return "memory was freed while a copy of it was queued";
  memcpy(copy->to, copy->from, copy->bytes);
  return NULL;
}

static hipError_t submit_copy(Copy copy, hipStream_t stream) {
  const char *to = copy.to, *from = copy.from;
  REQUIRE(to + copy.bytes <= from || from + copy.bytes <= to, hipErrorInvalidValue,
          "the two ranges overlap");
  standin_submit(stream, run_copy, &copy, sizeof copy);
  return hipSuccess;
}

static bool is_side(const void* address, size_t bytes, int device, bool may_host, bool may_device) {
  const int owner = owner_of(address, bytes);
  return owner == PINNED || owner == PAGEABLE ? may_host : may_device && owner == device;
}

// Host memory too is read and written late, as pinned memory really is.
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  ENTER_WITH_DEVICE();
  const int device = standin_stream_device(stream);
  REQUIRE(device >= 0, hipErrorContextIsDestroyed, "dead stream");
  REQUIRE((unsigned)kind <= hipMemcpyDefault, hipErrorInvalidMemcpyDirection, "no kind %d", kind);
  if (!bytes) return hipSuccess;
  const bool any = kind == hipMemcpyDefault;
  const bool to_device = kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice;
  const bool from_device = kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice;
  REQUIRE(is_side(to, bytes, device, !to_device, any || to_device), hipErrorInvalidValue,
          "the destination is not %zu bytes of the kind named, for device %d", bytes, device);
  REQUIRE(is_side(from, bytes, device, !from_device, any || from_device), hipErrorInvalidValue,
          "the source is not %zu bytes of the kind named, for device %d", bytes, device);
  return submit_copy((Copy){to, from, bytes}, stream);
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  ENTER_WITH_DEVICE();
  return standin_refuse_in_capture() ?: hipMemcpyAsync(to, from, bytes, kind, NULL)
                                     ?: standin_finish_stream(NULL);
}

// It waits for nothing on the other device.
hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                              size_t bytes, hipStream_t stream) {
  ENTER_WITH_DEVICE();
  REQUIRE(standin_stream_device(stream) >= 0, hipErrorContextIsDestroyed, "dead stream");
  const unsigned count = standin_device_count;
  REQUIRE((unsigned)to_device < count && (unsigned)from_device < count, hipErrorInvalidDevice,
          "no device %d or %d", to_device, from_device);
  if (!bytes) return hipSuccess;
  REQUIRE(owner_of(to, bytes) == to_device && owner_of(from, bytes) == from_device,
          hipErrorInvalidValue, "a range is not in an allocation of the device named for it");
  return submit_copy((Copy){to, from, bytes}, stream);
}

typedef struct {
  void* to;
  int value;
  size_t bytes;
} Fill;

static const char* run_fill(void* data) {
  const Fill* fill = data;
  memset(fill->to, fill->value, fill->bytes);
  return NULL;
}

hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t stream) {
  ENTER_WITH_DEVICE();
  const int device = standin_stream_device(stream);
  REQUIRE(device >= 0, hipErrorContextIsDestroyed, "dead stream");
  if (!bytes) return hipSuccess;
  REQUIRE(standin_reaches(device, to, bytes), hipErrorInvalidValue,
          "the range is not in an allocation of device %d", device);
  standin_submit(stream, run_fill, &(Fill){to, value, bytes}, sizeof(Fill));
  return hipSuccess;
}
