// What the fiber runtime adds under ROCARRAY_SANITIZE. It is the first library to need the
// sanitizers, so they start when it loads and take their options from it. Python's own memory
// stays unchecked, and nothing has to be preloaded.

#if RA_SANITIZE
#include <sanitizer/asan_interface.h>

#define RA_OPTIONS extern "C" __attribute__((visibility("default"))) const char*

// New memory reads as NaN or -1. Fibers cannot share the stack that use-after-return needs.
RA_OPTIONS __asan_default_options() {
  return "verify_asan_link_order=0:detect_leaks=0:detect_odr_violation=0:"
         "detect_stack_use_after_return=0:allocator_may_return_null=1:redzone=2048:"
         "malloc_fill_byte=255:max_malloc_fill_size=2147483647:abort_on_error=1:print_legend=0";
}

RA_OPTIONS __ubsan_default_options() { return "print_stacktrace=1:abort_on_error=1"; }

// Frames are larger, and a report is written on the stack of the thread at fault.
constexpr size_t STACK_KIB = 1024;

// A thread that left half-way never cleared the red zones of its frames.
static void forget_frames(char* from, char* to) { __asan_unpoison_memory_region(from, to - from); }
#else
constexpr size_t STACK_KIB = 128;
static void forget_frames(char*, char*) {}
#endif
