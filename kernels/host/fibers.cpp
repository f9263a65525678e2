// Runs the threads of one block as fibers on the calling thread.
// Order:  a wave runs until it needs the block, and waves go backwards in every other block, so a
//         missing barrier gives a wrong answer. With a seed, see order.h.
// Checks: all lanes of a wave must reach a wave operation together; in a user's kernel, all
//         that its mask names.

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../host/abi.h"
#include "../host/order.h"
#include "../host/raw_abi.h"
#include "../host/sanitizers.h"
#include "../host/workers.h"

#if defined(__x86_64__) && !defined(RA_PORTABLE_FIBERS)
// Swapping six registers is about 30 times faster than swapcontext, which makes a system call.
struct Context { void* stack_pointer; };
extern "C" void ra_switch(Context* from, Context* to);
asm(R"(
  .pushsection .text
  .hidden ra_switch
  .globl ra_switch
ra_switch:
  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
  movq %rsp, (%rdi)
  movq (%rsi), %rsp
  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
  popq %rax
  jmpq *%rax
  .popsection
)");

static void start_context(Context* context, char* stack, size_t bytes, void (*entry)()) {
  void** top = reinterpret_cast<void**>(stack + bytes);
  top[-1] = nullptr;  // where `entry` would return to; it also aligns the stack as a call does
  top[-2] = reinterpret_cast<void*>(entry);
  context->stack_pointer = top - 8;
}
#else
#include <ucontext.h>
using Context = ucontext_t;
static void ra_switch(Context* from, Context* to) { swapcontext(from, to); }

static void start_context(Context* context, char* stack, size_t bytes, void (*entry)()) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = bytes;
  context->uc_link = nullptr;
  makecontext(context, entry, 0);
}
#endif

namespace {
constexpr unsigned MAX_THREADS = 1024, MAX_WAVE = 64;
// The odd 320 bytes keep the tops of the stacks out of one cache set.
constexpr size_t STACK_BYTES = STACK_KIB * 1024 + 320;

enum Wait : unsigned char { AT_BARRIER, AT_EXCHANGE, FINISHED };

struct Block {
  void (*body)(const char*, unsigned);
  const char* arguments;
  unsigned wave, current, exchanges;
  Context scheduler, fibers[MAX_THREADS];
  Wait waits[MAX_THREADS];
  char* frames[MAX_THREADS];  // where each thread's stack ended when it last waited
  unsigned char lanes[MAX_WAVE];  // the running wave's, in their order
  struct { unsigned long long lanes; unsigned word; int line; } requests[MAX_WAVE];
  RaMeeting meeting;
  // Two sets: a lane may post its next value while others still read the last.
  alignas(64) unsigned char slots[2][MAX_WAVE * RA_HOST_SLOT_BYTES];
  alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
};

thread_local Block* block;
thread_local const char* failure;
thread_local bool on_fibers;
pthread_key_t block_owner;

__attribute__((constructor)) void free_blocks_with_their_threads() {
  pthread_key_create(&block_owner, [](void* memory) { munmap(memory, sizeof(Block)); });
}

void fail(const char* message) {
  if (!failure) failure = message;
}

void suspend(Block& b, Wait reason) {
  b.waits[b.current] = reason;
  b.frames[b.current] = static_cast<char*>(__builtin_frame_address(0));
  ra_switch(&b.fibers[b.current], &b.scheduler);
}

void fiber_main() {
  Block& b = *block;
  b.body(b.arguments, b.current);
  suspend(b, FINISHED);
}

const char NOT_COOPERATIVE[] = "a barrier or wave operation in a kernel not marked cooperative";

void barrier() {
  if (!on_fibers) return fail(NOT_COOPERATIVE);
  suspend(*block, AT_BARRIER);
}

const unsigned char* exchange(const void* value, unsigned bytes) {
  alignas(64) static const unsigned char nothing[MAX_WAVE * RA_HOST_SLOT_BYTES] = {};
  if (!on_fibers) return fail(NOT_COOPERATIVE), nothing;
  Block& b = *block;
  unsigned char* slots = b.slots[b.exchanges % 2];
  memcpy(slots + b.current % b.wave * RA_HOST_SLOT_BYTES, value, bytes);
  suspend(b, AT_EXCHANGE);
  return slots;
}

// Runs one wave up to the next barrier. Returns whether any of its lanes has more to do.
bool run_wave(Block& b, unsigned first, unsigned last) {
  for (;; ++b.exchanges) {
    unsigned counts[3] = {};
    for (unsigned turn = 0; turn < last - first; ++turn) {
      b.current = first + b.lanes[turn];
      if (b.waits[b.current] != FINISHED) ra_switch(&b.scheduler, &b.fibers[b.current]);
      ++counts[b.waits[b.current]];
    }
    if (!counts[AT_EXCHANGE]) return counts[AT_BARRIER];
    if (counts[AT_EXCHANGE] != b.wave) {
      fail("only some lanes of a wave reached a wave operation");
      return false;
    }
  }
}

const RaMeeting* meet(unsigned word, unsigned long long lanes, int line) {
  static const RaMeeting nobody = {};
  if (!on_fibers) return fail(NOT_COOPERATIVE), &nobody;
  Block& b = *block;
  b.requests[b.current % b.wave] = {lanes, word, line};
  suspend(b, AT_EXCHANGE);
  return &b.meeting;
}

void leave() {
  if (on_fibers) suspend(*block, FINISHED);
}

// The waiting lanes that can go on: those whose masks are complete, else those on the earliest line
// that names no mask, since the lanes on later lines may be waiting for them to catch up.
unsigned long long ready_lanes(const Block& b, unsigned long long waiting, unsigned long long live) {
  unsigned long long ready = 0, earliest = 0;
  int line = 0;
  for (unsigned lane = 0; lane < b.wave; ++lane) {
    if (!((waiting & ~ready) >> lane & 1)) continue;
    const auto& request = b.requests[lane];
    if (request.lanes) {
      unsigned long long alike = 0;
      for (unsigned other = 0; other < b.wave; ++other)
        if (b.requests[other].lanes == request.lanes) alike |= waiting & 1ull << other;
      if (alike == (request.lanes & live)) ready |= alike;
    } else if (!earliest || request.line <= line) {
      earliest = (request.line == line ? earliest : 0) | 1ull << lane;
      line = request.line;
    }
  }
  return ready ? ready : earliest;
}

// `run_wave`, where a wave operation may involve only some of the lanes.
bool run_divergent_wave(Block& b, unsigned first, unsigned last) {
  for (unsigned long long ready = ~0ull;;) {
    unsigned long long waiting = 0, live = 0;
    for (unsigned turn = 0; turn < last - first; ++turn) {
      b.current = first + b.lanes[turn];
      const unsigned long long self = 1ull << (b.current - first);
      if (ready & self && b.waits[b.current] != FINISHED)
        ra_switch(&b.scheduler, &b.fibers[b.current]);
      if (b.waits[b.current] != FINISHED) live |= self;
      if (b.waits[b.current] == AT_EXCHANGE) waiting |= self;
    }
    if (!waiting) return live;
    b.meeting.present = ready = ready_lanes(b, waiting, live);
    if (!ready) {
      fail("the mask of a warp operation must name just the lanes that reach it");
      return false;
    }
    // A lane that is not there reads as 0, as on AMD's chips.
    for (unsigned lane = 0; lane < b.wave; ++lane)
      b.meeting.words[lane] = ready >> lane & 1 ? b.requests[lane].word : 0;
  }
}

template <auto RUN_WAVE>
void run_fibers(void (*body)(const char*, unsigned), const char* arguments, unsigned threads,
                unsigned wave, u64 index) {
  if (!block) {
    void* memory = mmap(nullptr, sizeof(Block), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return fail("no memory for the threads' stacks");
    block = static_cast<Block*>(memory);
    pthread_setspecific(block_owner, memory);
  }
  Block& b = *block;
  b.body = body, b.arguments = arguments, b.wave = wave;
  for (unsigned thread = 0; thread < threads; ++thread) {
    start_context(&b.fibers[thread], b.stacks[thread], STACK_BYTES, fiber_main);
    b.waits[thread] = AT_BARRIER;
  }
  const unsigned waves = (threads + wave - 1) / wave;
  u64 key = index;
  for (bool running = true; running && !failure;) {
    running = false;
    key = scramble(key);
    for (unsigned turn = 0; turn < waves; ++turn) {
      const unsigned first = shuffled(index % 2 ? waves - 1 - turn : turn, waves, key) * wave;
      const unsigned lanes = threads - first < wave ? threads - first : wave;
      for (unsigned lane = 0; lane < lanes; ++lane) b.lanes[lane] = shuffled(lane, lanes, ~key + first);
      running |= RUN_WAVE(b, first, first + lanes);
    }
  }
  for (unsigned thread = 0; thread < threads; ++thread)
    forget_frames(b.frames[thread], b.stacks[thread] + STACK_BYTES);
}

template <auto RUN_WAVE>
const char* run_block(void (*body)(const char*, unsigned), const char* arguments,
                      unsigned threads, unsigned wave, bool cooperative, u64 index) {
  failure = nullptr;
  on_fibers = cooperative;
  if (cooperative) {
    run_fibers<RUN_WAVE>(body, arguments, threads, wave, index);
  } else if (is_shuffled()) {
    for (unsigned turn = 0; turn < threads; ++turn) body(arguments, shuffled(turn, threads, ~index));
  } else {
    for (unsigned thread = 0; thread < threads; ++thread) body(arguments, thread);
  }
  return failure;
}
}  // namespace

extern "C" __attribute__((visibility("default")))
const RaHostRuntime ra_host_runtime = {run_block<run_wave>, barrier, exchange, fail, block_at, is_shuffled};

extern "C" __attribute__((visibility("default"))) const RaRawRuntime ra_raw_runtime = {
    {run_block<run_divergent_wave>, barrier, nullptr, fail, block_at, is_shuffled}, meet, leave};
