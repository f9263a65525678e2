// Failures on request, and a trace of the calls. inside/faults.py holds the Python side.

#include "core.h"

enum { MAX_TRACE = 1 << 16 };
typedef enum { NOTHING, FAIL_ONE_CALL, FILL_MEMORY, LOSE_THE_GPUS } Harm;

// The calls that came from outside the stand-ins, since `standin_plan`.
const char* standin_trace[MAX_TRACE];
long standin_calls, standin_allocations;
static Harm harm;
static long harm_at;

// `at` counts allocations for FILL_MEMORY, and else calls.
void standin_plan(Harm planned, long at) {
  LOCK();
  harm = planned;
  harm_at = at;
  standin_calls = standin_allocations = 0;
}

hipError_t standin_planned_failure(const char* call) {
  if (standin_depth > 1) return hipSuccess;
  const long index = standin_calls++;
  if (index < MAX_TRACE) standin_trace[index] = call;
  if (harm == FAIL_ONE_CALL && index == harm_at) return standin_fail(hipErrorUnknown);
  if (harm != LOSE_THE_GPUS || index < harm_at) return hipSuccess;
  // As in HIP 7, every later call gets the fault's status.
  standin_end_all_work();
  return standin_fail(hipErrorIllegalAddress);
}

bool standin_memory_is_full(void) { return standin_allocations++ >= harm_at && harm == FILL_MEMORY; }
