// What rocarray must know of rocBLAS: it aborts the process on a chip for which it finds no index
// of kernels, and it keeps the first chip's index for every other chip.

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

void standin_start_hipblaslt(void) {
  const Device* device = &standin_devices[standin_current];
  if (device->memory_bytes - device->used_bytes < 25 << 20 || standin_refuse_in_capture()) {
    standin_explain("hipblasLtCreate", "its hipMalloc or its hipMemset failed");
    exit(EXIT_FAILURE);
  }
}

// The real one's name and job: load the kernels of the current device.
void rocblas_initialize(void) {
  char chip[256], folder[PATH_MAX], path[2 * PATH_MAX];
  sscanf(standin_devices[standin_current].arch, "%255[^:]", chip);
  static char first_chip[256];
  if (!*first_chip) strcpy(first_chip, chip);
  if (strcmp(first_chip, chip)) {
    standin_explain(__func__, "%s would get the kernels of %s", chip, first_chip);
    abort();
  }

  Dl_info self;
  dladdr(rocblas_initialize, &self);
  const char* chosen = getenv("ROCBLAS_TENSILE_LIBPATH");
  snprintf(folder, sizeof folder, chosen ? "%s" : "%s/rocblas/library",
           chosen ?: dirname(strdupa(self.dli_fname)));

  const char* indexes[] = {"%s/TensileLibrary_lazy_%s.dat", "%s/TensileLibrary_%s.dat"};
  for (int i = 0; i < 2; ++i) {
    snprintf(path, sizeof path, indexes[i], folder, chip);
    if (!access(path, R_OK)) return;
  }
  fprintf(stderr, "rocBLAS error: Cannot read %s/TensileLibrary.dat for GPU arch : %s\n", folder,
          chip);
  abort();
}
