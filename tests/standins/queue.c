// Streams and events. Work runs as late as the rules allow: only when something waits for it, and
// then only that work and what it depends on. A missing wait therefore gives a wrong answer.

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core.h"

typedef struct Item {
  struct Item* next;
  Work* work;
  size_t bytes;
  alignas(16) char data[];
} Item;

// Captured work. A graph and its executable form have the same content here.
typedef struct ihipGraph {
  int device;
  bool invalidated;
  Item *first, *last;
} Graph;

typedef struct ihipStream_t {
  int device;
  // Where its work goes instead, during a capture.
  Graph* capture;
  bool non_blocking;
  Item *first, *last;
  size_t submitted, finished;
  // The next in `busy`.
  struct ihipStream_t* older;
} Stream;

// The point in a stream after its first `count` items.
typedef struct {
  Stream* stream;
  size_t count;
} Point;

typedef struct ihipEvent_t {
  int device;
  unsigned flags;
  Point point;
  double milliseconds;
} Event;

static Stream null_streams[MAX_DEVICES];
// The streams with work left, destroyed ones included; the one last submitted to comes first.
static Stream* busy;
static bool faulted[MAX_DEVICES];
// The stream being captured; one at a time is all that rocarray does.
static Stream* capturing;

int standin_stream_device(hipStream_t stream) {
  return !stream ? standin_current : standin_is_live("stream", stream) ? stream->device : -1;
}

static Stream* resolve(hipStream_t stream) {
  if (stream) return stream;
  null_streams[standin_current].device = standin_current;
  return &null_streams[standin_current];
}

static void leave_busy(Stream* stream) {
  Stream** link = &busy;
  while (*link && *link != stream) link = &(*link)->older;
  if (*link) *link = stream->older;
}

static Point end_of(Stream* stream) { return (Point){stream, stream->submitted}; }

static bool is_reached(Point point) {
  return !point.stream || point.stream->finished >= point.count;
}

static void run_to(Point point) {
  Stream* stream = point.stream;
  while (!is_reached(point)) {
    Item* item = stream->first;
    const char* fault = item->work(item->data);
    if (fault) {
      standin_explain("queued work", "%s", fault);
      faulted[stream->device] = true;
    }
    stream->first = item->next;
    stream->finished++;
    free(item);
    if (!stream->first) leave_busy(stream);
  }
}

static const char* run_wait(void* point) {
  run_to(*(Point*)point);
  return NULL;
}

static Item* new_item(Work* work, const void* data, size_t bytes) {
  Item* item = malloc(sizeof *item + bytes);
  *item = (Item){.work = work, .bytes = bytes};
  memcpy(item->data, data, bytes);
  return item;
}

static void add_to_graph(Graph* graph, Work* work, const void* data, size_t bytes) {
  Item* item = new_item(work, data, bytes);
  *(graph->first ? &graph->last->next : &graph->first) = item;
  graph->last = item;
}

// Waiting for a stream that is being captured is an error, and spoils the capture.
static hipError_t spoil_capture(void) {
  capturing->capture->invalidated = true;
  standin_explain("synchronizing", "a stream is being captured");
  return standin_fail(hipErrorStreamCaptureUnsupported);
}

hipError_t standin_refuse_in_capture(void) { return capturing ? spoil_capture() : hipSuccess; }

static void append(Stream* stream, Work* work, const void* data, size_t bytes) {
  Item* item = new_item(work, data, bytes);
  *(stream->first ? &stream->last->next : &stream->first) = item;
  stream->last = item;
  stream->submitted++;
  leave_busy(stream);
  stream->older = busy;
  busy = stream;
}

// A device's null stream and its blocking streams wait for each other's earlier work.
static void add_implicit_waits(Stream* stream) {
  const Stream* null_stream = &null_streams[stream->device];
  for (Stream* other = busy; other; other = other->older) {
    const bool ordered = other != stream && other->device == stream->device &&
                         !other->non_blocking && !stream->non_blocking &&
                         (other == null_stream || stream == null_stream);
    const Point end = end_of(other);
    if (ordered) append(stream, run_wait, &end, sizeof end);
  }
}

void standin_submit(hipStream_t stream, Work* work, const void* data, size_t bytes) {
  if (resolve(stream)->capture) return add_to_graph(stream->capture, work, data, bytes);
  add_implicit_waits(resolve(stream));
  append(resolve(stream), work, data, bytes);
}

// A real fault ends the process or the device. Reporting it once lets the other tests go on.
static hipError_t report_fault(int device) {
  if (!faulted[device]) return hipSuccess;
  faulted[device] = false;
  return standin_fail(hipErrorLaunchFailure);
}

hipError_t standin_finish_stream(hipStream_t handle) {
  Stream* stream = resolve(handle);
  if (stream->capture) return spoil_capture();
  if (!handle) add_implicit_waits(stream);
  run_to(end_of(stream));
  return report_fault(stream->device);
}

// The newest stream runs first, so a consumer that did not wait overtakes its producer.
hipError_t standin_finish_device(int device) {
  if (capturing && capturing->device == device) return spoil_capture();
  for (Stream* stream = busy; stream;) {
    if (stream->device == device) {
      run_to(end_of(stream));
      stream = busy;
    } else {
      stream = stream->older;
    }
  }
  return report_fault(device);
}

void standin_end_all_work(void) {
  while (busy) run_to(end_of(busy));
  if (capturing) capturing->capture = NULL;
  capturing = NULL;
}

// Pending work is "not ready" once and then done, so that a loop which polls ends.
static hipError_t poll(Point point, int device) {
  if (is_reached(point)) return report_fault(device);
  run_to(point);
  return hipErrorNotReady;
}

hipError_t hipDeviceSynchronize(void) {
  ENTER_WITH_DEVICE();
  if (capturing) return spoil_capture();  // on whichever device
  return standin_finish_device(standin_current);
}

#define REQUIRE_STREAM(stream) \
  REQUIRE(standin_stream_device(stream) >= 0, hipErrorContextIsDestroyed, "dead stream")
#define REQUIRE_EVENT(event) \
  REQUIRE(standin_is_live("event", event), hipErrorInvalidHandle, "dead event")

// HIP reads the stream on which an event was last recorded, without asking whether that still
// exists. HIP 6 takes the event for part of a capture that the stream has begun since.
#define REQUIRE_EVENTS_STREAM(event)                                                    \
  const Stream* marked = event->point.stream;                                           \
  REQUIRE(!marked || marked == &null_streams[event->device] ||                          \
              standin_is_live("stream", marked),                                        \
          hipErrorContextIsDestroyed, "the event's stream is dead: a use after free");  \
  if (marked && marked->capture) return spoil_capture()

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  ENTER_WITH_DEVICE();
  REQUIRE(flags == hipStreamDefault || flags == hipStreamNonBlocking, hipErrorInvalidValue,
          "no flags %#x", flags);
  *stream = standin_new_handle("stream", sizeof(Stream));
  **stream = (Stream){.device = standin_current, .non_blocking = flags == hipStreamNonBlocking};
  return hipSuccess;
}

hipError_t hipStreamCreate(hipStream_t* stream) {
  return hipStreamCreateWithFlags(stream, hipStreamDefault);
}

// Its queued work still runs, and is not waited for here.
hipError_t hipStreamDestroy(hipStream_t stream) {
  ENTER_WITH_DEVICE();
  REQUIRE(stream, hipErrorInvalidHandle, "the null stream cannot be destroyed");
  REQUIRE_STREAM(stream);
  standin_kill(stream);
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  ENTER_WITH_DEVICE();
  REQUIRE_STREAM(stream);
  return standin_finish_stream(stream);
}

hipError_t hipStreamQuery(hipStream_t stream) {
  ENTER_WITH_DEVICE();
  REQUIRE_STREAM(stream);
  if (resolve(stream)->capture) return spoil_capture();
  return poll(end_of(resolve(stream)), resolve(stream)->device);
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  ENTER_WITH_DEVICE();
  REQUIRE_STREAM(stream);
  REQUIRE_EVENT(event);
  REQUIRE(!flags, hipErrorInvalidValue, "the flags must be 0");
  REQUIRE(!event->point.stream || !event->point.stream->capture, hipErrorStreamCaptureIsolation,
          "the event's stream is being captured");
  standin_submit(stream, run_wait, &event->point, sizeof event->point);
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  ENTER_WITH_DEVICE();
  const unsigned known = hipEventBlockingSync | hipEventDisableTiming | hipEventDisableSystemFence |
                         hipEventReleaseToDevice | hipEventReleaseToSystem;
  REQUIRE(!(flags & ~known), hipErrorInvalidValue, "no flags %#x", flags);
  *event = standin_new_handle("event", sizeof(Event));
  **event = (Event){.device = standin_current, .flags = flags};
  return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) {
  return hipEventCreateWithFlags(event, hipEventDefault);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  ENTER_WITH_DEVICE();
  REQUIRE_EVENT(event);
  standin_kill(event);
  return hipSuccess;
}

typedef struct {
  Event* event;
  Stream* stream;
} Stamp;

static const char* run_stamp(void* data) {
  const Stamp* stamp = data;
  const Point latest = stamp->event->point;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  // A record that a later one has replaced keeps no time.
  if (latest.stream == stamp->stream && latest.count == stamp->stream->finished + 1)
    stamp->event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
  return NULL;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  ENTER_WITH_DEVICE();
  REQUIRE_STREAM(stream);
  REQUIRE_EVENT(event);
  REQUIRE(event->device == standin_stream_device(stream), hipErrorInvalidHandle,
          "the event and the stream are on different devices");
  standin_submit(stream, run_stamp, &(Stamp){event, resolve(stream)}, sizeof(Stamp));
  event->point = end_of(resolve(stream));
  return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  ENTER_WITH_DEVICE();
  REQUIRE_EVENT(event);
  REQUIRE_EVENTS_STREAM(event);
  run_to(event->point);
  return report_fault(event->device);
}

hipError_t hipEventQuery(hipEvent_t event) {
  ENTER_WITH_DEVICE();
  REQUIRE_EVENT(event);
  REQUIRE_EVENTS_STREAM(event);
  return poll(event->point, event->device);
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  ENTER_WITH_DEVICE();
  REQUIRE_EVENT(start);
  REQUIRE_EVENT(end);
  REQUIRE(start->point.stream && end->point.stream, hipErrorInvalidHandle, "never recorded");
  REQUIRE(start->device == end->device, hipErrorInvalidHandle, "on different devices");
  REQUIRE(!((start->flags | end->flags) & hipEventDisableTiming), hipErrorInvalidHandle,
          "made without timing");
  if (!is_reached(start->point) || !is_reached(end->point)) return hipErrorNotReady;
  *milliseconds = end->milliseconds - start->milliseconds;
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  ENTER_WITH_DEVICE();
  REQUIRE(stream, hipErrorStreamCaptureUnsupported, "the null stream cannot be captured");
  REQUIRE_STREAM(stream);
  REQUIRE(mode == hipStreamCaptureModeRelaxed, hipErrorNotSupported, "only the relaxed mode");
  REQUIRE(!capturing, hipErrorIllegalState, "a capture has begun already");
  stream->capture = standin_new_handle("graph", sizeof(Graph));
  *stream->capture = (Graph){.device = stream->device};
  capturing = stream;
  return hipSuccess;
}

static hipError_t destroy_graph(const char* kind, Graph* graph) {
  REQUIRE(standin_is_live(kind, graph), hipErrorInvalidValue, "dead %s", kind);
  for (Item *item = graph->first, *next; item; item = next) next = item->next, free(item);
  standin_kill(graph);
  return hipSuccess;
}

// Even a call that fails ends the capture.
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  LOCK();
  const hipError_t planned = standin_planned_failure(__func__);
  if (planned && !capturing) return planned;
  REQUIRE_STREAM(stream);
  REQUIRE(stream && stream->capture, hipErrorIllegalState, "no capture has begun");
  *graph = stream->capture;
  stream->capture = NULL;
  capturing = NULL;
  if (!planned && !(*graph)->invalidated) return hipSuccess;
  destroy_graph("graph", *graph);
  *graph = NULL;
  return planned ?: standin_fail(hipErrorStreamCaptureInvalidated);
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags) {
  ENTER_WITH_DEVICE();
  REQUIRE(standin_is_live("graph", graph) && !flags, hipErrorInvalidValue, "dead graph, or flags");
  Graph* copy = standin_new_handle("executable graph", sizeof(Graph));
  *copy = (Graph){.device = graph->device};
  for (Item* item = graph->first; item; item = item->next)
    add_to_graph(copy, item->work, item->data, item->bytes);
  *executable = (hipGraphExec_t)copy;
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  ENTER_WITH_DEVICE();
  return destroy_graph("graph", graph);
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  ENTER_WITH_DEVICE();
  return destroy_graph("executable graph", (Graph*)executable);
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  ENTER_WITH_DEVICE();
  REQUIRE_STREAM(stream);
  const Graph* graph = (const Graph*)executable;
  REQUIRE(standin_is_live("executable graph", graph), hipErrorInvalidValue, "dead graph");
  REQUIRE(graph->device == standin_stream_device(stream), hipErrorInvalidValue,
          "the graph and the stream are on different devices");
  for (Item* item = graph->first; item; item = item->next)
    standin_submit(stream, item->work, item->data, item->bytes);
  return hipSuccess;
}
