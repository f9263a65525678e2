// hipBLAS: handles, the strided, batched GEMM, and LU. STANDIN_HIPBLAS is the major version, 2 or 3.
// Sums are in double precision, and rounded once. With STANDIN_HIPBLAS_SLOW, a GEMM is very slow.

#include <complex.h>
#include <hipblas/hipblas.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAILURE HIPBLAS_STATUS_INTERNAL_ERROR
#include "core.h"
#include "elements.h"

void rocblas_initialize(void);

// rocBLAS takes device memory for each handle, so making one can fail on a full GPU.
enum { WORKSPACE_BYTES = 1 << 20 };

typedef struct {
  int device;
  hipStream_t stream;
  void* workspace;
} Handle;

#define REFUSE_UNLESS(condition, status, ...) \
  REQUIRE_OR(HIPBLAS_STATUS_##status, condition, __VA_ARGS__)
#define ENTER_WITH_HANDLE(handle) ENTER_WITH_HANDLE_AS(__func__, handle)
#define ENTER_WITH_HANDLE_AS(call, handle) \
  ENTER_AS(call);                          \
  REFUSE_UNLESS(standin_is_live("hipblas", handle), NOT_INITIALIZED, "dead handle")

const char* hipblasStatusToString(hipblasStatus_t status) {
#define NAME(name) case HIPBLAS_STATUS_##name: return "HIPBLAS_STATUS_" #name
  switch (status) {
    NAME(SUCCESS);
    NAME(NOT_INITIALIZED);
    NAME(ALLOC_FAILED);
    NAME(INVALID_VALUE);
    NAME(INTERNAL_ERROR);
    NAME(NOT_SUPPORTED);
    NAME(INVALID_ENUM);
    default: return "HIPBLAS_STATUS_UNKNOWN";
  }
}

hipblasStatus_t hipblasCreate(hipblasHandle_t* handle) {
  ENTER();
  REFUSE_UNLESS(handle, HANDLE_IS_NULLPTR, "nowhere to put the handle");
  REFUSE_UNLESS(standin_device_count, NOT_INITIALIZED, "no device");
  void* workspace;
  if (hipMalloc(&workspace, WORKSPACE_BYTES)) return HIPBLAS_STATUS_ALLOC_FAILED;
  standin_start_hipblaslt();
  *handle = standin_new_handle("hipblas", sizeof(Handle));
  *(Handle*)*handle = (Handle){standin_current, NULL, workspace};
  return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasDestroy(hipblasHandle_t handle) {
  ENTER_WITH_HANDLE(handle);
  standin_kill(handle);
  return hipFree(((Handle*)handle)->workspace) ? HIPBLAS_STATUS_INTERNAL_ERROR
                                               : HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasSetStream(hipblasHandle_t handle, hipStream_t stream) {
  ENTER_WITH_HANDLE(handle);
  Handle* self = handle;
  REFUSE_UNLESS(!stream || standin_stream_device(stream) == self->device, INVALID_VALUE,
                "the stream is dead, or not on the handle's device");
  REFUSE_UNLESS(EARLIER_STREAM_LIVES(self), INVALID_VALUE, "its earlier stream is dead");
  self->stream = stream;
  return HIPBLAS_STATUS_SUCCESS;
}

// A column-major stack, whose matrices have `rows` and `columns` once `operation` is applied.
typedef struct {
  const void* base;
  hipDataType type;
  hipblasOperation_t operation;
  int64_t rows, columns, pitch, stride;
} Matrices;

static int64_t stored_rows(const Matrices* x) {
  return x->operation == HIPBLAS_OP_N ? x->rows : x->columns;
}

static int64_t index_of(const Matrices* x, int64_t matrix, int64_t row, int64_t column) {
  const bool as_stored = x->operation == HIPBLAS_OP_N;
  return matrix * x->stride + (as_stored ? row + column * x->pitch : column + row * x->pitch);
}

static double complex element(const Matrices* x, int64_t matrix, int64_t row, int64_t column) {
  const double complex value = load(x->base, x->type, index_of(x, matrix, row, column));
  return x->operation == HIPBLAS_OP_C ? conj(value) : value;
}

static bool is_reachable(const Matrices* x, int count, int device) {
  if (!x->rows || !x->columns) return true;
  const size_t size = size_of(x->type);
  const size_t bytes = (index_of(x, count - 1, x->rows - 1, x->columns - 1) + 1) * size;
  return x->stride >= 0 && (size_t)x->base % size == 0 && standin_reaches(device, x->base, bytes);
}

typedef struct {
  Matrices a, b, c;
  int count;
  double complex alpha, beta;
} Gemm;

// Real products avoid complex arithmetic, where infinity times a zero imaginary part is NaN.
static double complex times(double complex x, double complex y, bool real) {
  return real ? creal(x) * creal(y) : x * y;
}

static const char* run_gemm(void* data) {
  const Gemm* call = data;
  if (getenv("STANDIN_HIPBLAS_SLOW")) usleep(400000);
  const int64_t m = call->c.rows, n = call->c.columns, k = call->a.columns;
  const bool real = call->c.type != HIP_C_32F && call->c.type != HIP_C_64F;
  double complex* rows = malloc((m + 1) * k * sizeof *rows);
  double complex* column = rows + m * k;
  for (int matrix = 0; matrix < call->count; ++matrix) {
    for (int64_t i = 0; i < m; ++i)
      for (int64_t p = 0; p < k; ++p) rows[i * k + p] = element(&call->a, matrix, i, p);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t p = 0; p < k; ++p) column[p] = element(&call->b, matrix, p, j);
      for (int64_t i = 0; i < m; ++i) {
        double complex sum = 0;
        for (int64_t p = 0; p < k; ++p) sum += times(rows[i * k + p], column[p], real);
        if (call->alpha != 1) sum = times(call->alpha, sum, real);
        if (call->beta != 0) sum += times(call->beta, element(&call->c, matrix, i, j), real);
        store((void*)call->c.base, call->c.type, index_of(&call->c, matrix, i, j), sum);
      }
    }
  }
  free(rows);
  return NULL;
}

// Each product that is served, with the type of its alpha and beta.
static const struct {
  hipDataType input, output;
  hipblasComputeType_t compute;
  hipDataType factor;
} PRODUCTS[] = {
    {HIP_R_16F, HIP_R_16F, HIPBLAS_COMPUTE_16F, HIP_R_16F},
    {HIP_R_16F, HIP_R_16F, HIPBLAS_COMPUTE_32F, HIP_R_32F},
    {HIP_R_16F, HIP_R_32F, HIPBLAS_COMPUTE_32F, HIP_R_32F},
    {HIP_R_16BF, HIP_R_16BF, HIPBLAS_COMPUTE_32F, HIP_R_32F},
    {HIP_R_16BF, HIP_R_32F, HIPBLAS_COMPUTE_32F, HIP_R_32F},
    {HIP_R_32F, HIP_R_32F, HIPBLAS_COMPUTE_32F, HIP_R_32F},
    {HIP_R_64F, HIP_R_64F, HIPBLAS_COMPUTE_64F, HIP_R_64F},
    {HIP_C_32F, HIP_C_32F, HIPBLAS_COMPUTE_32F, HIP_C_32F},
    {HIP_C_64F, HIP_C_64F, HIPBLAS_COMPUTE_64F, HIP_C_64F},
    {HIP_R_8I, HIP_R_32I, HIPBLAS_COMPUTE_32I, HIP_R_32I},
};
enum { PRODUCT_COUNT = sizeof PRODUCTS / sizeof *PRODUCTS };

static bool is_operation(hipblasOperation_t operation) {
  return operation == HIPBLAS_OP_N || operation == HIPBLAS_OP_T || operation == HIPBLAS_OP_C;
}

#if hipblasVersionMajor == 2
#define hipblasGemmStridedBatchedEx hipblasGemmStridedBatchedEx_v2
#define hipComplex hipblasComplex
#define hipDoubleComplex hipblasDoubleComplex
#endif

#if STANDIN_HIPBLAS == 2
#define GEMM_NAME "hipblasGemmStridedBatchedEx_v2"
#else
#define GEMM_NAME "hipblasGemmStridedBatchedEx"
#endif
__typeof__(hipblasGemmStridedBatchedEx) gemm __asm__(GEMM_NAME);

hipblasStatus_t gemm(
    hipblasHandle_t handle, hipblasOperation_t a_operation, hipblasOperation_t b_operation, int m,
    int n, int k, const void* alpha, const void* a, hipDataType a_type, int lda,
    hipblasStride a_stride, const void* b, hipDataType b_type, int ldb, hipblasStride b_stride,
    const void* beta, void* c, hipDataType c_type, int ldc, hipblasStride c_stride, int count,
    hipblasComputeType_t compute, hipblasGemmAlgo_t algorithm) {
  ENTER_WITH_HANDLE_AS(GEMM_NAME, handle);
  const Handle* self = handle;
  const int device = self->device;
  REFUSE_UNLESS(device == standin_current, INVALID_VALUE, "the handle is device %d's", device);
  REFUSE_UNLESS(standin_stream_device(self->stream) == device, INVALID_VALUE, "dead stream");
  REFUSE_UNLESS(is_operation(a_operation) && is_operation(b_operation), INVALID_ENUM,
                "no such operation");
  REFUSE_UNLESS(algorithm == HIPBLAS_GEMM_DEFAULT, INVALID_ENUM, "no such algorithm");
  REFUSE_UNLESS(size_of(a_type) && size_of(b_type) && size_of(c_type), INVALID_ENUM,
                "no such data type");
  int row = 0;
  while (row < PRODUCT_COUNT && (PRODUCTS[row].input != a_type || PRODUCTS[row].output != c_type ||
                                 PRODUCTS[row].compute != compute))
    ++row;
  REFUSE_UNLESS(row < PRODUCT_COUNT && a_type == b_type, NOT_SUPPORTED, "no product has these types");

  Gemm call = {
      .a = {a, a_type, a_operation, m, k, lda, a_stride},
      .b = {b, b_type, b_operation, k, n, ldb, b_stride},
      .c = {c, c_type, HIPBLAS_OP_N, m, n, ldc, c_stride},
      .count = count,
  };
  REFUSE_UNLESS(m >= 0 && n >= 0 && k >= 0 && count >= 0, INVALID_VALUE, "a negative size");
  REFUSE_UNLESS(lda >= stored_rows(&call.a) && ldb >= stored_rows(&call.b) && ldc >= m,
                INVALID_VALUE, "a leading dimension is shorter than its matrix's columns");
  if (!m || !n || !count) return HIPBLAS_STATUS_SUCCESS;
  REFUSE_UNLESS(alpha && beta && !standin_reaches(device, alpha, 1) &&
                    !standin_reaches(device, beta, 1),
                INVALID_VALUE, "alpha and beta must be on the host");
  REFUSE_UNLESS(is_reachable(&call.a, count, device) && is_reachable(&call.b, count, device) &&
                    is_reachable(&call.c, count, device),
                INVALID_VALUE, "a matrix is misaligned, or in no allocation of device %d", device);

  rocblas_initialize();
  call.alpha = load(alpha, PRODUCTS[row].factor, 0);
  call.beta = load(beta, PRODUCTS[row].factor, 0);
  standin_submit(self->stream, run_gemm, &call, sizeof call);
  return HIPBLAS_STATUS_SUCCESS;
}

#if STANDIN_HIPBLAS == 2
// The trap in version 2: the plain name takes enums that start at 150. The stand-in refuses
// today's as the real one does, and serves neither.
hipblasStatus_t gemm_with_old_enums(hipblasHandle_t, int, int, int, int, int, const void*,
                                    const void*, int) __asm__("hipblasGemmStridedBatchedEx");
hipblasStatus_t gemm_with_old_enums(hipblasHandle_t handle, int a_operation, int b_operation, int m,
                                    int n, int k, const void* alpha, const void* a, int a_type) {
  REFUSE_UNLESS(a_type >= 150, INVALID_ENUM, "this function takes hipblasDatatype_t");
  return HIPBLAS_STATUS_NOT_SUPPORTED;
}
#endif

#include "hipsolver_lu.h"
