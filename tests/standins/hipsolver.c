// hipSOLVER: the hipsolverDn calls that rocarray makes. STANDIN_GEEV adds what ROCm 7.13 added.

#include <hipsolver/hipsolver.h>
#include <limits.h>
#include <string.h>

#define FAILURE HIPSOLVER_STATUS_EXECUTION_FAILED
#include "hipsolver_jobs.h"

// rocBLAS takes device memory for each handle, so making one can fail on a full GPU.
enum { HANDLE_BYTES = 1 << 20 };

typedef struct {
  int device;
  hipStream_t stream;
  void* memory;
  // Whether a call has lent it a workspace, which rocBLAS goes on using.
  bool lent;
} Handle;

#define REFUSE_UNLESS(condition, status, ...) \
  REQUIRE_OR(HIPSOLVER_STATUS_##status, condition, __VA_ARGS__)
#define ENTER_WITH_HANDLE(handle) ENTER_WITH_HANDLE_AS(__func__, handle)
#define ENTER_WITH_HANDLE_AS(call, handle) \
  ENTER_AS(call);                          \
  REFUSE_UNLESS(standin_is_live("hipsolver", handle), NOT_INITIALIZED, "dead handle")

hipsolverStatus_t hipsolverDnCreate(hipsolverHandle_t* handle) {
  standin_find_lapack();
  ENTER();
  REFUSE_UNLESS(handle, HANDLE_IS_NULLPTR, "nowhere to put the handle");
  void* memory;
  if (hipMalloc(&memory, HANDLE_BYTES)) return HIPSOLVER_STATUS_ALLOC_FAILED;
  standin_start_hipblaslt();
  *handle = standin_new_handle("hipsolver", sizeof(Handle));
  *(Handle*)*handle = (Handle){.device = standin_current, .memory = memory};
  return HIPSOLVER_STATUS_SUCCESS;
}

hipsolverStatus_t hipsolverDnSetStream(hipsolverHandle_t handle, hipStream_t stream) {
  ENTER_WITH_HANDLE(handle);
  Handle* self = handle;
  REFUSE_UNLESS(!stream || standin_stream_device(stream) == self->device, INVALID_VALUE,
                "the stream is dead, or not on the handle's device");
  REFUSE_UNLESS(EARLIER_STREAM_LIVES(self), INVALID_VALUE, "its earlier stream is dead");
  self->stream = stream;
  return HIPSOLVER_STATUS_SUCCESS;
}

// syevj's options hold device memory from its first use until they are destroyed.
#define OPTIONS(Kind, Type)                                                       \
  hipsolverStatus_t hipsolverDnCreate##Kind(Type* options) {                      \
    ENTER();                                                                      \
    REFUSE_UNLESS(options, INVALID_VALUE, "nowhere to put the options");          \
    *options = standin_new_handle(#Kind, sizeof(void*));                          \
    return HIPSOLVER_STATUS_SUCCESS;                                              \
  }                                                                               \
  hipsolverStatus_t hipsolverDnDestroy##Kind(Type options) {                      \
    ENTER();                                                                      \
    REFUSE_UNLESS(standin_is_live(#Kind, options), INVALID_VALUE, "dead options"); \
    hipFree(*(void**)options);                                                    \
    standin_kill(options);                                                        \
    return HIPSOLVER_STATUS_SUCCESS;                                              \
  }
OPTIONS(SyevjInfo, hipsolverSyevjInfo_t)
OPTIONS(Params, hipsolverDnParams_t)

static bool is_live(const char* kind, const void* options) {
  LOCK();
  return standin_is_live(kind, options);
}

// Any amount would do that grows with the problem.
static size_t workspace_bytes(char type, int m, int n, int count) {
  return (64 + (size_t)(m + n) * count) * standin_element_bytes(type);
}

// What lwork counts: bytes up to ROCm 6, and elements from then on.
static size_t lwork_unit(char type) {
  int version = 0;
  return !hipRuntimeGetVersion(&version) && version < 70000000 ? 1 : standin_element_bytes(type);
}

static hipsolverStatus_t query(const char* call, hipsolverHandle_t handle, char type, int m, int n,
                               int lda, int count, bool known_enums, int* lwork) {
  ENTER_WITH_HANDLE_AS(call, handle);
  REFUSE_UNLESS(known_enums, INVALID_ENUM, "no such triangle or mode");
  REFUSE_UNLESS(m >= 0 && n >= 0 && count >= 0 && lda >= m, INVALID_VALUE, "a bad size");
  REFUSE_UNLESS(lwork && !standin_reaches(standin_current, lwork, 1), INVALID_VALUE,
                "lwork must be on the host");
  const size_t size = workspace_bytes(type, m, n, count) / lwork_unit(type);
  if (size > INT_MAX) return HIPSOLVER_STATUS_INTERNAL_ERROR;
  *lwork = size;
  return HIPSOLVER_STATUS_SUCCESS;
}

// In place of lwork, for the routines that take no workspace, and those that ask for its size again.
enum { NO_WORKSPACE = -1, AS_QUERIED = -2 };

static hipsolverStatus_t start(const char* call, void** options_memory, hipsolverHandle_t handle,
                               Job job, bool known_enums, void* work, int lwork) {
  ENTER_WITH_HANDLE_AS(call, handle);
  if (options_memory && !*options_memory && hipMalloc(options_memory, 12 * job.count))
    return HIPSOLVER_STATUS_ALLOC_FAILED;
  Handle* self = handle;
  REFUSE_UNLESS(self->device == standin_current, INVALID_VALUE, "another device's handle");
  REFUSE_UNLESS(known_enums, INVALID_ENUM, "no such triangle, operation or mode");
  if (lwork == NO_WORKSPACE) {
    REFUSE_UNLESS(!self->lent, INTERNAL_ERROR, "this would reuse the workspace of an earlier call");
  } else {
    job.work.address = work;
    job.work.bytes = workspace_bytes(job.type, job.m, job.n, job.count);
    REFUSE_UNLESS(lwork == AS_QUERIED || (lwork > 0 && lwork * lwork_unit(job.type) >= job.work.bytes),
                  ALLOC_FAILED, "lwork is too small");
    // ROCm 6's syevd hands rocBLAS all of lwork, starting n real numbers into the workspace.
    if (job.routine == SYEVD && !options_memory && lwork_unit(job.type) == 1)
      job.work.bytes = lwork + job.n * (strchr("sc", job.type) ? 4 : 8);
    self->lent = true;
  }
  const char* reason = standin_queue_job(job, self->stream);
  REFUSE_UNLESS(!reason, INVALID_VALUE, "%s", reason);
  return HIPSOLVER_STATUS_SUCCESS;
}

#define query(...) query(__func__, __VA_ARGS__)
#define start_with(...) (start)(__func__, __VA_ARGS__)
#define start(...) start_with(NULL, __VA_ARGS__)

static char mode_letter(hipsolverEigMode_t mode) {
  return mode == HIPSOLVER_EIG_MODE_VECTOR ? 'V' : mode == HIPSOLVER_EIG_MODE_NOVECTOR ? 'N' : 0;
}

static bool is_svd_job(signed char job) { return job == 'A' || job == 'S' || job == 'N'; }

#define API(name, ...) hipsolverStatus_t hipsolverDn##name(hipsolverHandle_t handle, __VA_ARGS__)
#define JOB(name, letter, rows, ...) \
  ((Job){.routine = name, .type = letter, .m = rows, .n = n, .a = (void*)a, .lda = lda, .info = info, __VA_ARGS__})
#define UPLO hipblasFillMode_t uplo
#define JOBZ hipsolverEigMode_t jobz
#define KNOWN_JOBZ_AND_UPLO (mode_letter(jobz) && triangle_letter(uplo))
#define EIGEN_JOB(letter, number)                                                              \
  JOB(SYEVD, letter, n, .count = number, .values = w, .form = triangle_letter(uplo), \
      .right = mode_letter(jobz))

// X is the name's letter, T the element type and R the real one.
#define ROUTINES(X, letter, T, R, or, sy)                                                          \
  API(X##potrf_bufferSize, UPLO, int n, T* a, int lda, int* lwork) {                               \
    return query(handle, letter, n, n, lda, 1, triangle_letter(uplo), lwork);                      \
  }                                                                                                \
  API(X##potrf, UPLO, int n, T* a, int lda, T* work, int lwork, int* info) {                       \
    const Job job = JOB(POTRF, letter, n, .count = 1, .form = triangle_letter(uplo));              \
    return start(handle, job, job.form, work, lwork);                                              \
  }                                                                                                \
  API(X##potrfBatched, UPLO, int n, T* a[], int lda, int* info, int count) {                       \
    const Job job =                                                                                \
        JOB(POTRF, letter, n, .count = count, .listed = true, .form = triangle_letter(uplo));      \
    return start(handle, job, job.form, NULL, NO_WORKSPACE);                                       \
  }                                                                                                \
  API(X##getrf_bufferSize, int m, int n, T* a, int lda, int* lwork) {                              \
    return query(handle, letter, m, n, lda, 1, true, lwork);                                       \
  }                                                                                                \
  API(X##getrf, int m, int n, T* a, int lda, T* work, int* pivots, int* info) {                    \
    const Job job = JOB(GETRF, letter, m, .count = 1, .pivots = pivots);                           \
    return start(handle, job, true, work, AS_QUERIED);                                             \
  }                                                                                                \
  API(X##getrs, hipblasOperation_t operation, int n, int k, const T* a, int lda,                   \
      const int* pivots, T* b, int ldb, int* info) {                                               \
    const Job job = JOB(GETRS, letter, n, .count = 1, .k = k, .pivots = (int*)pivots, .b = b,      \
                        .ldb = ldb, .form = operation_letter(operation));                          \
    return start(handle, job, job.form, NULL, NO_WORKSPACE);                                       \
  }                                                                                                \
  API(X##geqrf_bufferSize, int m, int n, T* a, int lda, int* lwork) {                              \
    return query(handle, letter, m, n, lda, 1, true, lwork);                                       \
  }                                                                                                \
  API(X##geqrf, int m, int n, T* a, int lda, T* tau, T* work, int lwork, int* info) {              \
    return start(handle, JOB(GEQRF, letter, m, .count = 1, .values = tau), true, work, lwork);     \
  }                                                                                                \
  API(X##or##gqr_bufferSize, int m, int n, int k, const T* a, int lda, const T* tau, int* lwork) { \
    return query(handle, letter, m, n, lda, 1, true, lwork);                                       \
  }                                                                                                \
  API(X##or##gqr, int m, int n, int k, T* a, int lda, const T* tau, T* work, int lwork,            \
      int* info) {                                                                                 \
    const Job job = JOB(ORGQR, letter, m, .count = 1, .k = k, .values = (T*)tau);                  \
    return start(handle, job, true, work, lwork);                                                  \
  }                                                                                                \
  API(X##sy##evd_bufferSize, JOBZ, UPLO, int n, const T* a, int lda, const R* w, int* lwork) {     \
    return query(handle, letter, n, n, lda, 1, KNOWN_JOBZ_AND_UPLO, lwork);                        \
  }                                                                                                \
  API(X##sy##evd, JOBZ, UPLO, int n, T* a, int lda, R* w, T* work, int lwork, int* info) {         \
    return start(handle, EIGEN_JOB(letter, 1), KNOWN_JOBZ_AND_UPLO, work, lwork);                  \
  }                                                                                                \
  API(X##sy##evjBatched_bufferSize, JOBZ, UPLO, int n, const T* a, int lda, const R* w,            \
      int* lwork, hipsolverSyevjInfo_t options, int count) {                                       \
    REFUSE_UNLESS(is_live("SyevjInfo", options), INVALID_VALUE, "dead options");                   \
    return query(handle, letter, n, n, lda, count, KNOWN_JOBZ_AND_UPLO, lwork);                    \
  }                                                                                                \
  API(X##sy##evjBatched, JOBZ, UPLO, int n, T* a, int lda, R* w, T* work, int lwork, int* info,    \
      hipsolverSyevjInfo_t options, int count) {                                                   \
    REFUSE_UNLESS(is_live("SyevjInfo", options), INVALID_VALUE, "dead options");                   \
    return start_with(options, handle, EIGEN_JOB(letter, count), KNOWN_JOBZ_AND_UPLO, work, lwork); \
  }                                                                                                \
  API(X##gesvd_bufferSize, int m, int n, int* lwork) {                                             \
    return query(handle, letter, m, n, m, 1, true, lwork);                                         \
  }                                                                                                \
  API(X##gesvd, signed char left, signed char right, int m, int n, T* a, int lda, R* values, T* u, \
      int ldu, T* v, int ldv, T* work, int lwork, R* rwork, int* info) {                           \
    const Job job = JOB(GESVD, letter, m, .count = 1, .left = left, .right = right,                \
                        .values = values, .u = u, .ldu = ldu, .v = v, .ldv = ldv,                  \
                        .rwork = {rwork, n > 1 ? (n - 1) * sizeof(R) : 0});                        \
    return start(handle, job, is_svd_job(left) && is_svd_job(right), work, lwork);                 \
  }

ROUTINES(S, 's', float, float, or, sy)
ROUTINES(D, 'd', double, double, or, sy)
ROUTINES(C, 'c', hipFloatComplex, float, un, he)
ROUTINES(Z, 'z', hipDoubleComplex, double, un, he)

#if STANDIN_GEEV
// The headers are older than these two; their parameters are those that hip-python 10 declares.
// The real ones need host memory and no device memory, and do not give left eigenvectors.
#define GEEV_PARAMETERS(Address)                                                                 \
  hipsolverDnParams_t options, hipsolverEigMode_t left, hipsolverEigMode_t right, int64_t n,     \
      hipDataType a_type, Address a, int64_t lda, hipDataType w_type, Address w,                 \
      hipDataType u_type, Address u, int64_t ldu, hipDataType v_type, Address v, int64_t ldv,    \
      hipDataType compute_type

// 0 unless the eigenvalues are complex and all else is of the matrix's type.
static char geev_letter(hipDataType type, hipDataType w, bool others_agree) {
  if (others_agree && w == HIP_C_32F) return type == HIP_R_32F ? 's' : type == w ? 'c' : 0;
  if (others_agree && w == HIP_C_64F) return type == HIP_R_64F ? 'd' : type == w ? 'z' : 0;
  return 0;
}

#define ENTER_GEEV()                                                                             \
  ENTER_WITH_HANDLE(handle);                                                                     \
  const char letter =                                                                            \
      geev_letter(a_type, w_type, u_type == a_type && v_type == a_type && compute_type == a_type); \
  REFUSE_UNLESS(is_live("Params", options), INVALID_VALUE, "dead options");                      \
  REFUSE_UNLESS(letter && mode_letter(left) && mode_letter(right), INVALID_ENUM, "a bad enum");  \
  REFUSE_UNLESS(mode_letter(left) == 'N', NOT_SUPPORTED, "left eigenvectors");                   \
  REFUSE_UNLESS(n >= 0 && lda >= n && ldu >= 1 && ldv >= 1, INVALID_VALUE, "a bad size")

API(Xgeev_bufferSize, GEEV_PARAMETERS(const void*), size_t* device_bytes, size_t* host_bytes) {
  ENTER_GEEV();
  *device_bytes = 0;
  *host_bytes = workspace_bytes(letter, n, n, 1);
  return HIPSOLVER_STATUS_SUCCESS;
}

API(Xgeev, GEEV_PARAMETERS(void*), void* work, size_t device_bytes, void* host_work,
    size_t host_bytes, int* info) {
  ENTER_GEEV();
  REFUSE_UNLESS(host_work && !standin_reaches(standin_current, host_work, 1) &&
                    host_bytes >= workspace_bytes(letter, n, n, 1),
                INVALID_VALUE, "the host's workspace is too small, or on the device");
  memset(host_work, 0xFF, host_bytes);
  const Job job = JOB(GEEV, letter, n, .count = 1, .left = 'N', .right = mode_letter(right),
                      .values = w, .u = u, .ldu = ldu, .v = v, .ldv = ldv);
  const char* reason = standin_queue_job(job, ((Handle*)handle)->stream);
  REFUSE_UNLESS(!reason, INVALID_VALUE, "%s", reason);
  return HIPSOLVER_STATUS_SUCCESS;
}
#endif
