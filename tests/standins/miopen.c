// MIOpen: descriptors, and forward convolution of packed NCHW tensors in immediate mode.
// It has none of the Find calls, so a search cannot go unnoticed. Sums are in double precision.
// STANDIN_MIOPEN_REFUSES names a step that fails, as each can on a real chip: "handle",
// "solutions", "first" (the fastest solution does not compile), "compile" or "run".
// STANDIN_MIOPEN_SLOW makes the "first" solution very slow, or "all".

// The header uses this name without the `struct` that C needs.
typedef struct miopenTensorArgument_t miopenTensorArgument_t;

#include <miopen/miopen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAILURE miopenStatusUnknownError
#include "core.h"
#include "elements.h"

void rocblas_initialize(void);

// The first needs a workspace of one image's patches, and the second none.
enum { GEMM_SOLUTION = 91, DIRECT_SOLUTION = 85 };

typedef struct { int device; hipStream_t stream; } Handle;
typedef struct { hipDataType type; int64_t n, c, h, w; } Tensor;
typedef struct { int pad[2], stride[2], dilation[2], groups; } Convolution;
typedef struct { Tensor w, x, y; Convolution how; } Problem;

#define REFUSE_UNLESS(condition, status, ...) \
  REQUIRE_OR(miopenStatus##status, condition, __VA_ARGS__)
#define LIVE(kind, object) REFUSE_UNLESS(standin_is_live(kind, object), BadParm, "dead " kind)
#define FAIL_IF_ASKED(step, status) \
  if (!strcmp(getenv("STANDIN_MIOPEN_REFUSES") ?: "", step)) return miopenStatus##status

miopenStatus_t miopenCreate(miopenHandle_t* handle) {
  ENTER();
  REFUSE_UNLESS(handle && standin_device_count, BadParm, "no device, or nowhere for the handle");
  FAIL_IF_ASKED("handle", UnknownError);
  rocblas_initialize();
  standin_start_hipblaslt();
  *handle = standin_new_handle("MIOpen handle", sizeof(Handle));
  *(Handle*)*handle = (Handle){standin_current, NULL};
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t stream) {
  ENTER();
  LIVE("MIOpen handle", handle);
  Handle* self = (Handle*)handle;
  REFUSE_UNLESS(standin_stream_device(stream) == self->device, BadParm,
                "the stream is dead, or not on the handle's device");
  REFUSE_UNLESS(EARLIER_STREAM_LIVES(self), BadParm, "its earlier stream is dead");
  self->stream = stream;
  return miopenStatusSuccess;
}

#define DESCRIPTOR(Kind)                                                                \
  miopenStatus_t miopenCreate##Kind##Descriptor(miopen##Kind##Descriptor_t* made) {     \
    ENTER();                                                                            \
    *made = memset(standin_new_handle(#Kind, sizeof(Kind)), 0, sizeof(Kind));           \
    return miopenStatusSuccess;                                                         \
  }                                                                                     \
  miopenStatus_t miopenDestroy##Kind##Descriptor(miopen##Kind##Descriptor_t unwanted) { \
    ENTER();                                                                            \
    LIVE(#Kind, unwanted);                                                              \
    standin_kill(unwanted);                                                             \
    return miopenStatusSuccess;                                                         \
  }
DESCRIPTOR(Tensor)
DESCRIPTOR(Convolution)

miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                         int rank, const int* sizes, const int* strides) {
  ENTER();
  LIVE("Tensor", tensor);
  REFUSE_UNLESS(type == miopenHalf || type == miopenFloat || type == miopenBFloat16,
                NotImplemented, "no convolution takes the data type %d", type);
  REFUSE_UNLESS(rank == 4, BadParm, "%d axes", rank);
  int64_t packed = 1;
  for (int axis = 3; axis >= 0; packed *= sizes[axis--])
    REFUSE_UNLESS(sizes[axis] > 0 && strides[axis] == packed, BadParm,
                  "axis %d is empty or not packed", axis);
  *(Tensor*)tensor = (Tensor){
      type == miopenHalf ? HIP_R_16F : type == miopenFloat ? HIP_R_32F : HIP_R_16BF,
      sizes[0], sizes[1], sizes[2], sizes[3]};
  return miopenStatusSuccess;
}

miopenStatus_t miopenInitConvolutionNdDescriptor(miopenConvolutionDescriptor_t convolution,
                                                 int rank, const int* pad, const int* stride,
                                                 const int* dilation,
                                                 miopenConvolutionMode_t mode) {
  ENTER();
  LIVE("Convolution", convolution);
  REFUSE_UNLESS(rank == 2 && mode == miopenConvolution, NotImplemented, "not a 2-D convolution");
  for (int axis = 0; axis < 2; ++axis)
    REFUSE_UNLESS(pad[axis] >= 0 && stride[axis] > 0 && dilation[axis] > 0, BadParm,
                  "a bad padding, stride or dilation");
  // As in the real one, this resets the number of groups.
  *(Convolution*)convolution =
      (Convolution){{pad[0], pad[1]}, {stride[0], stride[1]}, {dilation[0], dilation[1]}, 1};
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetConvolutionGroupCount(miopenConvolutionDescriptor_t convolution,
                                              int groups) {
  ENTER();
  LIVE("Convolution", convolution);
  ((Convolution*)convolution)->groups = groups;
  return miopenStatusSuccess;
}

static int64_t places(const Convolution* how, int axis, int64_t extent, int64_t taps) {
  const int64_t room = extent + 2 * how->pad[axis] - (taps - 1) * how->dilation[axis] - 1;
  return room < 0 ? 0 : room / how->stride[axis] + 1;
}

static miopenStatus_t read_problem(Problem* p, void* handle, void* w, void* x, void* how, void* y) {
  LIVE("MIOpen handle", handle);
  LIVE("Tensor", w);
  LIVE("Tensor", x);
  LIVE("Tensor", y);
  LIVE("Convolution", how);
  REFUSE_UNLESS(((Handle*)handle)->device == standin_current, BadParm,
                "the handle's device is not the current one");
  *p = (Problem){*(Tensor*)w, *(Tensor*)x, *(Tensor*)y, *(Convolution*)how};
  REFUSE_UNLESS(p->w.n && p->x.n && p->y.n && p->how.stride[0], BadParm, "an unset descriptor");
  REFUSE_UNLESS(p->w.type == p->x.type && p->y.type == p->x.type, BadParm, "mixed data types");
  REFUSE_UNLESS(p->x.c == p->w.c * p->how.groups && p->w.n % p->how.groups == 0, BadParm,
                "the channels do not match the groups");
  REFUSE_UNLESS(p->y.n == p->x.n && p->y.c == p->w.n &&
                    p->y.h == places(&p->how, 0, p->x.h, p->w.h) &&
                    p->y.w == places(&p->how, 1, p->x.w, p->w.w),
                BadParm, "the result has the wrong shape");
  return miopenStatusSuccess;
}

#define ENTER_WITH_PROBLEM(problem)                                                       \
  ENTER();                                                                                \
  Problem problem;                                                                        \
  const miopenStatus_t refusal = read_problem(&problem, handle, wDesc, xDesc, how, yDesc); \
  if (refusal) return refusal

static size_t bytes_of(Tensor t) { return t.n * t.c * t.h * t.w * size_of(t.type); }

static size_t workspace_of(const Problem* p, uint64_t solution) {
  const Tensor patches = {p->x.type, p->x.c, p->w.h * p->w.w, p->y.h, p->y.w};
  return solution == GEMM_SOLUTION ? bytes_of(patches) : 0;
}

static miopenStatus_t compile(uint64_t solution) {
  REFUSE_UNLESS(solution == GEMM_SOLUTION || solution == DIRECT_SOLUTION, BadParm,
                "an unknown solution");
  FAIL_IF_ASKED("compile", UnknownError);
  if (solution == GEMM_SOLUTION) FAIL_IF_ASKED("first", UnknownError);
  return miopenStatusSuccess;
}

miopenStatus_t miopenConvolutionForwardGetSolution(
    miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc,
    miopenConvolutionDescriptor_t how, miopenTensorDescriptor_t yDesc, size_t most, size_t* count,
    miopenConvSolution_t* solutions) {
  ENTER_WITH_PROBLEM(problem);
  REFUSE_UNLESS(most && count && solutions, BadParm, "no room for a solution");
  *count = 0;
  FAIL_IF_ASKED("solutions", Success);
  const miopenConvSolution_t all[] = {
      {1, workspace_of(&problem, GEMM_SOLUTION), GEMM_SOLUTION, miopenConvolutionAlgoGEMM},
      {2, 0, DIRECT_SOLUTION, miopenConvolutionAlgoDirect}};
  *count = most < 2 ? most : 2;
  memcpy(solutions, all, *count * sizeof *all);
  return miopenStatusSuccess;
}

miopenStatus_t miopenConvolutionForwardCompileSolution(
    miopenHandle_t handle, miopenTensorDescriptor_t wDesc, miopenTensorDescriptor_t xDesc,
    miopenConvolutionDescriptor_t how, miopenTensorDescriptor_t yDesc, uint64_t solution) {
  ENTER_WITH_PROBLEM(problem);
  return compile(solution);
}

typedef struct {
  Problem problem;
  int device;
  const void *w, *x;
  void *y, *workspace;
  size_t workspace_bytes;
  uint64_t solution;
} Job;

static double one_output(const Job* job, int64_t n, int64_t k, int64_t row, int64_t column) {
  const Tensor w = job->problem.w, x = job->problem.x;
  const Convolution* how = &job->problem.how;
  const int64_t first_channel = k / (w.n / how->groups) * w.c;
  double sum = 0;
  for (int64_t tap = 0; tap < w.c * w.h * w.w; ++tap) {
    const int64_t c = first_channel + tap / (w.h * w.w);
    const int64_t i = row * how->stride[0] - how->pad[0] + tap / w.w % w.h * how->dilation[0];
    const int64_t j = column * how->stride[1] - how->pad[1] + tap % w.w * how->dilation[1];
    if (i < 0 || i >= x.h || j < 0 || j >= x.w) continue;
    sum += creal(load(job->x, x.type, ((n * x.c + c) * x.h + i) * x.w + j)) *
           creal(load(job->w, w.type, k * w.c * w.h * w.w + tap));
  }
  return sum;
}

static const char* convolve(void* data) {
  const Job* job = data;
  const Tensor y = job->problem.y;
  const char* slow = getenv("STANDIN_MIOPEN_SLOW");
  if (slow && (job->solution == GEMM_SOLUTION || !strcmp(slow, "all"))) usleep(400000);
  if (!standin_reaches(job->device, job->w, bytes_of(job->problem.w)) ||
      !standin_reaches(job->device, job->x, bytes_of(job->problem.x)) ||
      !standin_reaches(job->device, job->y, bytes_of(y)))
    return "a convolution's tensor is not in the device's memory";
  if (job->workspace_bytes) {
    if (!standin_reaches(job->device, job->workspace, job->workspace_bytes))
      return "a convolution's workspace is not in the device's memory";
    memset(job->workspace, 0xff, job->workspace_bytes);
  }
  for (int64_t i = 0; i < y.n * y.c * y.h * y.w; ++i) {
    const int64_t plane = i / (y.h * y.w);
    store(job->y, y.type, i, one_output(job, plane / y.c, plane % y.c, i / y.w % y.h, i % y.w));
  }
  return NULL;
}

miopenStatus_t miopenConvolutionForwardImmediate(
    miopenHandle_t handle, miopenTensorDescriptor_t wDesc, const void* w,
    miopenTensorDescriptor_t xDesc, const void* x, miopenConvolutionDescriptor_t how,
    miopenTensorDescriptor_t yDesc, void* y, void* workspace, size_t workspace_bytes,
    uint64_t solution) {
  ENTER_WITH_PROBLEM(problem);
  const Handle* self = (Handle*)handle;
  REFUSE_UNLESS(w && x && y, BadParm, "a null tensor");
  REFUSE_UNLESS(workspace_bytes >= workspace_of(&problem, solution), BadParm,
                "the workspace is too small");
  REFUSE_UNLESS(!workspace == !workspace_bytes, BadParm, "a workspace and its size disagree");
  REFUSE_UNLESS(standin_stream_device(self->stream) == self->device, BadParm, "a dead stream");
  const miopenStatus_t compiled = compile(solution);
  if (compiled) return compiled;
  FAIL_IF_ASKED("run", InternalError);
  const Job job = {problem, self->device, w, x, y, workspace, workspace_bytes, solution};
  standin_submit(self->stream, convolve, &job, sizeof job);
  return miopenStatusSuccess;
}
