// MIOpen: descriptors, and convolution and its gradients for packed NCHW tensors in immediate mode.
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
                BadParm, "y has the wrong shape");
  return miopenStatusSuccess;
}

static int64_t count_of(Tensor t) { return t.n * t.c * t.h * t.w; }
static size_t bytes_of(Tensor t) { return count_of(t) * size_of(t.type); }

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

static miopenStatus_t list_solutions(const Problem* problem, size_t most, size_t* count,
                                     miopenConvSolution_t* solutions) {
  REFUSE_UNLESS(most && count && solutions, BadParm, "no room for a solution");
  *count = 0;
  FAIL_IF_ASKED("solutions", Success);
  const miopenConvSolution_t all[] = {
      {1, workspace_of(problem, GEMM_SOLUTION), GEMM_SOLUTION, miopenConvolutionAlgoGEMM},
      {2, 0, DIRECT_SOLUTION, miopenConvolutionAlgoDirect}};
  *count = most < 2 ? most : 2;
  memcpy(solutions, all, *count * sizeof *all);
  return miopenStatusSuccess;
}

// The three tensors, by the names that MIOpen gives them in the forward direction.
enum { AT_w, AT_x, AT_y };

typedef struct {
  Problem problem;
  int device, result;
  const void* data[3];
  void* workspace;
  size_t workspace_bytes;
  uint64_t solution;
} Job;

// Each element of y meets each tap of its filter at one of x. Two of them add to the third.
static void add_products(const Job* job, int64_t output, double* sums) {
  const Tensor w = job->problem.w, x = job->problem.x, y = job->problem.y;
  const Convolution* how = &job->problem.how;
  const int64_t plane = output / (y.h * y.w), n = plane / y.c, k = plane % y.c;
  const int64_t top = output / y.w % y.h * how->stride[0] - how->pad[0];
  const int64_t left = output % y.w * how->stride[1] - how->pad[1];
  for (int64_t tap = 0; tap < w.c * w.h * w.w; ++tap) {
    const int64_t c = k / (w.n / how->groups) * w.c + tap / (w.h * w.w);
    const int64_t i = top + tap / w.w % w.h * how->dilation[0];
    const int64_t j = left + tap % w.w * how->dilation[1];
    if (i < 0 || i >= x.h || j < 0 || j >= x.w) continue;
    const int64_t at[] = {k * w.c * w.h * w.w + tap, ((n * x.c + c) * x.h + i) * x.w + j, output};
    const int first = (job->result + 1) % 3, second = (job->result + 2) % 3;
    sums[at[job->result]] += creal(load(job->data[first], x.type, at[first])) *
                             creal(load(job->data[second], x.type, at[second]));
  }
}

static const char* convolve(void* data) {
  const Job* job = data;
  const Tensor tensors[] = {job->problem.w, job->problem.x, job->problem.y};
  const Tensor result = tensors[job->result];
  const char* slow = getenv("STANDIN_MIOPEN_SLOW");
  if (slow && (job->solution == GEMM_SOLUTION || !strcmp(slow, "all"))) usleep(400000);
  for (int each = 0; each < 3; ++each)
    if (!standin_reaches(job->device, job->data[each], bytes_of(tensors[each])))
      return "a convolution's tensor is not in the device's memory";
  if (job->workspace_bytes) {
    if (!standin_reaches(job->device, job->workspace, job->workspace_bytes))
      return "a convolution's workspace is not in the device's memory";
    memset(job->workspace, 0xff, job->workspace_bytes);
  }
  double* sums = calloc(count_of(result), sizeof *sums);
  for (int64_t i = 0; i < count_of(job->problem.y); ++i) add_products(job, i, sums);
  for (int64_t i = 0; i < count_of(result); ++i)
    store((void*)job->data[job->result], result.type, i, sums[i]);
  free(sums);
  return NULL;
}

static miopenStatus_t start(const Handle* self, const Job* job) {
  REFUSE_UNLESS(job->data[AT_w] && job->data[AT_x] && job->data[AT_y], BadParm, "a null tensor");
  REFUSE_UNLESS(job->workspace_bytes >= workspace_of(&job->problem, job->solution), BadParm,
                "the workspace is too small");
  REFUSE_UNLESS(!job->workspace == !job->workspace_bytes, BadParm,
                "a workspace and its size disagree");
  REFUSE_UNLESS(standin_stream_device(self->stream) == self->device, BadParm, "a dead stream");
  const miopenStatus_t compiled = compile(job->solution);
  if (compiled) return compiled;
  FAIL_IF_ASKED("run", InternalError);
  standin_submit(self->stream, convolve, job, sizeof *job);
  return miopenStatusSuccess;
}

#define ENTER_WITH_PROBLEM(problem)                                                       \
  ENTER();                                                                                \
  Problem problem;                                                                        \
  const miopenStatus_t refusal = read_problem(&problem, handle, wDesc, xDesc, how, yDesc); \
  if (refusal) return refusal

// The calls of one direction, which take the tensors in the order of the header's declarations.
#define DIRECTION(Name, first, second, result)                                                    \
  miopenStatus_t miopenConvolution##Name##GetSolution(                                            \
      miopenHandle_t handle, miopenTensorDescriptor_t first##Desc,                                \
      miopenTensorDescriptor_t second##Desc, miopenConvolutionDescriptor_t how,                   \
      miopenTensorDescriptor_t result##Desc, size_t most, size_t* count,                          \
      miopenConvSolution_t* solutions) {                                                          \
    ENTER_WITH_PROBLEM(problem);                                                                  \
    return list_solutions(&problem, most, count, solutions);                                      \
  }                                                                                               \
  miopenStatus_t miopenConvolution##Name##CompileSolution(                                        \
      miopenHandle_t handle, miopenTensorDescriptor_t first##Desc,                                \
      miopenTensorDescriptor_t second##Desc, miopenConvolutionDescriptor_t how,                   \
      miopenTensorDescriptor_t result##Desc, uint64_t solution) {                                 \
    ENTER_WITH_PROBLEM(problem);                                                                  \
    return compile(solution);                                                                     \
  }                                                                                               \
  miopenStatus_t miopenConvolution##Name##Immediate(                                              \
      miopenHandle_t handle, miopenTensorDescriptor_t first##Desc, const void* first,             \
      miopenTensorDescriptor_t second##Desc, const void* second,                                  \
      miopenConvolutionDescriptor_t how, miopenTensorDescriptor_t result##Desc, void* result,     \
      void* workspace, size_t workspace_bytes, uint64_t solution) {                               \
    ENTER_WITH_PROBLEM(problem);                                                                  \
    const Handle* self = (Handle*)handle;                                                         \
    const Job job = {problem,   self->device,    AT_##result, {w, x, y},                          \
                     workspace, workspace_bytes, solution};                                       \
    return start(self, &job);                                                                     \
  }
DIRECTION(Forward, w, x, y)
DIRECTION(BackwardData, y, w, x)
DIRECTION(BackwardWeights, y, x, w)
