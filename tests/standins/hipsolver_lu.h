// hipBLAS's batched LU, which it passes on to rocSOLVER. hipblas.c ends by including this.

#include "hipsolver_jobs.h"

static hipblasStatus_t start_lu(const char* call, hipblasHandle_t handle, Job job) {
  standin_find_lapack();
  ENTER_WITH_HANDLE_AS(call, handle);
  const Handle* self = handle;
  REFUSE_UNLESS(self->device == standin_current, INVALID_VALUE, "another device's handle");
  REFUSE_UNLESS(job.routine == GETRF || job.form, INVALID_ENUM, "no such operation");
  job.m = job.n;
  job.listed = true;
  if (job.routine == GETRS) {
    REFUSE_UNLESS(job.info && !standin_reaches(self->device, job.info, 1), INVALID_VALUE,
                  "this routine's info is one int on the host");
    *job.info = 0;
    job.info = NULL;
  }
  const char* reason = standin_queue_job(job, self->stream);
  REFUSE_UNLESS(!reason, INVALID_VALUE, "%s", reason);
  return HIPBLAS_STATUS_SUCCESS;
}

#define start_lu(...) start_lu(__func__, __VA_ARGS__)

#define BATCHED_LU(X, letter, T)                                                                  \
  hipblasStatus_t hipblas##X##getrfBatched(hipblasHandle_t handle, int n, T* const a[], int lda,  \
                                           int* pivots, int* info, int count) {                   \
    return start_lu(handle, (Job){GETRF, letter, .n = n, .count = count, .a = (void*)a,           \
                                  .lda = lda, .pivots = pivots, .info = info});                   \
  }                                                                                               \
  hipblasStatus_t hipblas##X##getrsBatched(hipblasHandle_t handle, hipblasOperation_t operation,  \
                                           int n, int k, T* const a[], int lda,                   \
                                           const int* pivots, T* const b[], int ldb, int* info,   \
                                           int count) {                                           \
    return start_lu(handle, (Job){GETRS, letter, operation_letter(operation), .n = n, .k = k,     \
                                  .count = count, .a = (void*)a, .lda = lda, .b = (void*)b,       \
                                  .ldb = ldb, .pivots = (int*)pivots, .info = info});             \
  }

BATCHED_LU(S, 's', float)
BATCHED_LU(D, 'd', double)
BATCHED_LU(C, 'c', hipComplex)
BATCHED_LU(Z, 'z', hipDoubleComplex)
