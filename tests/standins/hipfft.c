// hipFFT: plans for dense batches, and the six transforms, in double precision and rounded once.
// Where the real one may do harm, this one does: an out-of-place transform destroys its input and
// its work area, and a complex-to-real one is wrong unless its input is Hermitian.

#include <complex.h>
#include <hipfft/hipfft.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FAILURE HIPFFT_INTERNAL_ERROR
#include "core.h"

// Each plan keeps tables on the device. Short transforms need no work area.
enum { MAX_RANK = 3, TABLE_BYTES = 1 << 16, LONGEST_WITHOUT_WORK = 16, POISON = 0xFF };

typedef struct hipfftHandle_t {
  int device;
  bool allocates, made;
  hipfftType type;
  // Padded with ones in front.
  int64_t lengths[MAX_RANK], batch;
  size_t work_bytes;
  // For transforms out of place, and in place.
  void *tables[2], *work, *own_work;
  hipStream_t stream;
} Plan;

#define REFUSE_UNLESS(condition, status, ...) REQUIRE_OR(HIPFFT_##status, condition, __VA_ARGS__)
#define ENTER_WITH_PLAN(plan) ENTER_WITH_PLAN_AS(__func__, plan)
#define ENTER_WITH_PLAN_AS(call, plan) \
  ENTER_AS(call);                      \
  REFUSE_UNLESS(standin_is_live("hipfft", plan), INVALID_PLAN, "dead plan")

static bool from_real(hipfftType type) { return type == HIPFFT_R2C || type == HIPFFT_D2Z; }
static bool to_real(hipfftType type) { return type == HIPFFT_C2R || type == HIPFFT_Z2D; }

// The bytes of one real number, or 0 for a value that hipFFT does not know.
static size_t part_bytes(hipfftType type) {
  switch (type) {
    case HIPFFT_R2C: case HIPFFT_C2R: case HIPFFT_C2C: return 4;
    case HIPFFT_D2Z: case HIPFFT_Z2D: case HIPFFT_Z2Z: return 8;
    default: return 0;
  }
}

static int64_t lines(const Plan* plan) { return plan->lengths[0] * plan->lengths[1]; }

// The complex numbers stored for one line of a spectrum.
static int64_t bins(const Plan* plan) {
  return from_real(plan->type) || to_real(plan->type) ? plan->lengths[2] / 2 + 1 : plan->lengths[2];
}

static size_t buffer_bytes(const Plan* plan, bool real) {
  const int64_t parts = real ? plan->lengths[2] : 2 * bins(plan);
  return plan->batch * lines(plan) * parts * part_bytes(plan->type);
}

hipfftResult hipfftCreate(hipfftHandle* plan) {
  ENTER();
  *plan = standin_new_handle("hipfft", sizeof(Plan));
  (*plan)->allocates = true;
  return HIPFFT_SUCCESS;
}

// It waits for nothing, so a transform that is still queued faults.
hipfftResult hipfftDestroy(hipfftHandle plan) {
  ENTER_WITH_PLAN(plan);
  standin_kill(plan);
  const bool failed = hipFree(plan->tables[0]) || hipFree(plan->tables[1]) || hipFree(plan->own_work);
  return failed ? HIPFFT_INTERNAL_ERROR : HIPFFT_SUCCESS;
}

hipfftResult hipfftSetAutoAllocation(hipfftHandle plan, int allocates) {
  ENTER_WITH_PLAN(plan);
  REFUSE_UNLESS(!plan->made, INVALID_PLAN, "too late: the plan has been made");
  plan->allocates = allocates;
  return HIPFFT_SUCCESS;
}

hipfftResult hipfftMakePlanMany64(hipfftHandle plan, int rank, long long* n, long long* inembed,
                                  long long istride, long long idist, long long* onembed,
                                  long long ostride, long long odist, hipfftType type,
                                  long long batch, size_t* work_bytes) {
  ENTER_WITH_PLAN(plan);
  REFUSE_UNLESS(!plan->made, INVALID_PLAN, "the plan has been made already");
  REFUSE_UNLESS(standin_device_count, SETUP_FAILED, "no device");
  REFUSE_UNLESS(part_bytes(type), INVALID_TYPE, "no type %#x", type);
  REFUSE_UNLESS(rank >= 1 && rank <= MAX_RANK && n, INVALID_VALUE, "no rank %d", rank);
  REFUSE_UNLESS(istride >= 0 && idist >= 0 && ostride >= 0 && odist >= 0, INVALID_VALUE,
                "a negative stride");
  REFUSE_UNLESS(!inembed && !onembed, NOT_SUPPORTED, "the stand-in serves dense layouts alone");
  REFUSE_UNLESS(batch >= 1, INVALID_SIZE, "a batch of %lld", batch);
  for (int axis = 0; axis < MAX_RANK; ++axis) {
    plan->lengths[axis] = axis < MAX_RANK - rank ? 1 : n[axis - (MAX_RANK - rank)];
    REFUSE_UNLESS(plan->lengths[axis] >= 1, INVALID_SIZE, "a length below 1");
  }
  plan->device = standin_current;
  plan->type = type;
  plan->batch = batch;
  const bool is_short = lines(plan) * plan->lengths[2] <= LONGEST_WITHOUT_WORK;
  plan->work_bytes = is_short ? 0 : buffer_bytes(plan, false);
  // rocFFT uploads its kernels' arguments with hipMemcpy.
  if (standin_refuse_in_capture()) return HIPFFT_PARSE_ERROR;
  // The real one gives this status when rocFFT makes no plan, for want of memory too. If it makes
  // one of the two, the other's absence shows only when that is run.
  const bool lacks_first = hipMalloc(&plan->tables[1], TABLE_BYTES / 2);
  if (hipMalloc(&plan->tables[0], TABLE_BYTES / 2) && lacks_first) return HIPFFT_PARSE_ERROR;
  if (plan->allocates && hipMalloc(&plan->own_work, plan->work_bytes)) return HIPFFT_ALLOC_FAILED;
  plan->work = plan->own_work;
  plan->made = true;
  if (work_bytes) *work_bytes = plan->work_bytes;
  return HIPFFT_SUCCESS;
}

hipfftResult hipfftSetWorkArea(hipfftHandle plan, void* work) {
  ENTER_WITH_PLAN(plan);
  // rocFFT refuses a buffer of no bytes.
  REFUSE_UNLESS(!work || plan->work_bytes, INVALID_VALUE, "the plan takes no work area");
  plan->work = work ?: plan->work;
  return HIPFFT_SUCCESS;
}

hipfftResult hipfftSetStream(hipfftHandle plan, hipStream_t stream) {
  ENTER_WITH_PLAN(plan);
  REFUSE_UNLESS(standin_stream_device(stream) >= 0, INVALID_VALUE, "dead stream");
  plan->stream = stream;
  return HIPFFT_SUCCESS;
}

// out = the transform of n points of `in`, split by n's least factor. roots[step] is the n-th root.
static void split(double complex* out, const double complex* in, int64_t stride, int64_t n,
                  const double complex* roots, int64_t step, double complex* spare) {
  if (n == 1) {
    *out = *in;
    return;
  }
  int64_t factor = 2;
  while (n % factor) ++factor;
  const int64_t rest = n / factor;
  for (int64_t part = 0; part < factor; ++part)
    split(out + part * rest, in + part * stride, stride * factor, rest, roots, step * factor,
          spare);
  for (int64_t k = 0; k < n; ++k) {
    spare[k] = out[k % rest];
    for (int64_t part = 1; part < factor; ++part)
      spare[k] += out[part * rest + k % rest] * roots[part * k % n * step];
  }
  memcpy(out, spare, n * sizeof *out);
}

// Along an axis of n points that lie `stride` apart, among `count` in all.
static void transform_axis(double complex* x, int64_t count, int64_t n, int64_t stride, int sign) {
  double complex *roots = malloc(3 * n * sizeof *roots), *line = roots + n, *spare = line + n;
  for (int64_t k = 0; k < n; ++k)
    roots[k] = cexp(sign * 2 * M_PI * I * (2 * k > n ? k - n : k) / n);
  for (int64_t outer = 0; outer < count; outer += n * stride)
    for (double complex* first = x + outer; first < x + outer + stride; ++first) {
      split(line, first, stride, n, roots, 1, spare);
      for (int64_t k = 0; k < n; ++k) first[k * stride] = line[k];
    }
  free(roots);
}

typedef struct {
  hipfftHandle handle;
  Plan plan;
  void *in, *out;
  int sign;
} Call;

static double get(const Call* call, int64_t i) {
  return part_bytes(call->plan.type) == 4 ? ((float*)call->in)[i] : ((double*)call->in)[i];
}

static void put(const Call* call, int64_t i, double value) {
  if (part_bytes(call->plan.type) == 4) ((float*)call->out)[i] = value;
  else ((double*)call->out)[i] = value;
}

// Point k of a line of the input; beyond a half spectrum, the conjugate of its mirror image.
static double complex input(const Call* call, int64_t line, int64_t k) {
  const int64_t* n = call->plan.lengths;
  const int64_t stored = bins(&call->plan);
  if (from_real(call->plan.type)) return get(call, line * n[2] + k);
  const int64_t place = 2 * (line * stored + k);
  if (k < stored) return CMPLX(get(call, place), get(call, place + 1));
  const int64_t column = line % n[1], row = line / n[1] % n[0];
  const int64_t first = line - line % lines(&call->plan);
  return conj(input(call, first + (n[0] - row) % n[0] * n[1] + (n[1] - column) % n[1], n[2] - k));
}

static const char* run_transform(void* data) {
  const Call* call = data;
  const Plan* plan = &call->plan;
  if (!standin_is_live("hipfft", call->handle)) return "a plan was destroyed with work queued";
  const int64_t length = plan->lengths[2], count = plan->batch * lines(plan) * length;
  if (plan->work_bytes) memset(plan->work, POISON, plan->work_bytes);
  double complex* x = malloc(count * sizeof *x);
  for (int64_t i = 0; i < count; ++i) x[i] = input(call, i / length, i % length);
  memset(call->in, POISON, buffer_bytes(plan, from_real(plan->type)));
  for (int64_t axis = MAX_RANK - 1, stride = 1; axis >= 0; stride *= plan->lengths[axis--])
    if (plan->lengths[axis] > 1) transform_axis(x, count, plan->lengths[axis], stride, call->sign);
  for (int64_t i = 0; i < count; ++i) {
    if (to_real(plan->type)) {
      put(call, i, creal(x[i]) + cimag(x[i]));
    } else if (i % length < bins(plan)) {
      const int64_t place = i / length * bins(plan) + i % length;
      put(call, 2 * place, creal(x[i]));
      put(call, 2 * place + 1, cimag(x[i]));
    }
  }
  free(x);
  return NULL;
}

static bool overlap(const char* a, size_t a_bytes, const char* b, size_t b_bytes) {
  return a < b + b_bytes && b < a + a_bytes;
}

static hipfftResult execute(const char* call, hipfftHandle plan, hipfftType type, void* in,
                            void* out, int sign) {
  ENTER_WITH_PLAN_AS(call, plan);
  REFUSE_UNLESS(plan->made && plan->type == type, INVALID_PLAN, "not a plan for this transform");
  const int device = plan->device;
  REFUSE_UNLESS(device == standin_current, INVALID_DEVICE, "the plan is device %d's", device);
  REFUSE_UNLESS(standin_stream_device(plan->stream) == device, INVALID_VALUE,
                "the stream is dead, or not on the plan's device");
  REFUSE_UNLESS(sign == HIPFFT_FORWARD || sign == HIPFFT_BACKWARD, EXEC_FAILED, "no direction");
  const size_t in_bytes = buffer_bytes(plan, from_real(type)), work_bytes = plan->work_bytes;
  const size_t out_bytes = buffer_bytes(plan, to_real(type));
  REFUSE_UNLESS(standin_reaches(device, in, in_bytes) && standin_reaches(device, out, out_bytes),
                EXEC_FAILED, "a buffer is in no allocation of device %d", device);
  REFUSE_UNLESS(((size_t)in | (size_t)out) % (2 * part_bytes(type)) == 0, EXEC_FAILED,
                "a buffer is not aligned as complex numbers are");
  // In place, a real transform would read or write padded lines.
  const bool in_place = in == out && !from_real(type) && !to_real(type);
  if (!plan->tables[in_place]) return HIPFFT_EXEC_FAILED;
  REFUSE_UNLESS(in_place || !overlap(in, in_bytes, out, out_bytes), EXEC_FAILED,
                "the buffers overlap");
  REFUSE_UNLESS(!work_bytes || (standin_reaches(device, plan->work, work_bytes) &&
                                !overlap(plan->work, work_bytes, in, in_bytes) &&
                                !overlap(plan->work, work_bytes, out, out_bytes)),
                NO_WORKSPACE, "the plan needs %zu bytes of device memory to itself", work_bytes);
  standin_submit(plan->stream, run_transform, &(Call){plan, *plan, in, out, sign}, sizeof(Call));
  return HIPFFT_SUCCESS;
}

hipfftResult hipfftExecC2C(hipfftHandle plan, hipfftComplex* in, hipfftComplex* out, int sign) {
  return execute(__func__, plan, HIPFFT_C2C, in, out, sign);
}

hipfftResult hipfftExecZ2Z(hipfftHandle plan, hipfftDoubleComplex* in, hipfftDoubleComplex* out,
                           int sign) {
  return execute(__func__, plan, HIPFFT_Z2Z, in, out, sign);
}

hipfftResult hipfftExecR2C(hipfftHandle plan, hipfftReal* in, hipfftComplex* out) {
  return execute(__func__, plan, HIPFFT_R2C, in, out, HIPFFT_FORWARD);
}

hipfftResult hipfftExecD2Z(hipfftHandle plan, hipfftDoubleReal* in, hipfftDoubleComplex* out) {
  return execute(__func__, plan, HIPFFT_D2Z, in, out, HIPFFT_FORWARD);
}

hipfftResult hipfftExecC2R(hipfftHandle plan, hipfftComplex* in, hipfftReal* out) {
  return execute(__func__, plan, HIPFFT_C2R, in, out, HIPFFT_BACKWARD);
}

hipfftResult hipfftExecZ2D(hipfftHandle plan, hipfftDoubleComplex* in, hipfftDoubleReal* out) {
  return execute(__func__, plan, HIPFFT_Z2D, in, out, HIPFFT_BACKWARD);
}
