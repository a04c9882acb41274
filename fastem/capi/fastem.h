/* fastem's C interface: function pointers over fastem.core.
 *
 * The pointers live inside a Python process. There is no library to link: Python compiles the
 * functions and hands over the table, fastem.capi.table(), and the buffers, which the allocators
 * of fastem.core make. No function needs the GIL, allocates or keeps a pointer.
 */
#ifndef FASTEM_H
#define FASTEM_H

#include <stdint.h>

#define FASTEM_ABI_VERSION 1

enum fastem_status {
    FASTEM_OK = 0,
    FASTEM_BAD_BUFFER = -1,
    FASTEM_MISMATCH = -2,
    FASTEM_BAD_SHAPE = -3,
    FASTEM_NOT_PREPARED = -4,
    FASTEM_BAD_PARAMETERS = -5,
    FASTEM_BAD_COVARIANCE = -6,
    FASTEM_NOT_FINITE = -7,
    FASTEM_BAD_WEIGHT = -8,
    FASTEM_NO_WEIGHT = -9,
    FASTEM_TOO_FEW_ROWS = -10,
    FASTEM_OVERFLOW = -11,
    FASTEM_RECENTRED = -12,
    FASTEM_CANCELLED = -13,
    FASTEM_BAD_ARGUMENT = -14,
    FASTEM_BAD_OUTPUT = -15,
    FASTEM_NOT_LOADED = -16,
    FASTEM_BAD_LABEL = -17,
    FASTEM_EMPTY_COLUMN = -18
};

enum fastem_type { FASTEM_FLOAT64 = 0, FASTEM_FLOAT32 = 1, FASTEM_INT64 = 2 };

/* Element (i, j) is data[i * row_stride + j * column_stride]. A vector has one column. */
typedef struct {
    void *data;
    int64_t type;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} fastem_matrix;

/* A model, statistics, a workspace or a fitter: `size` doubles of opaque layout. */
typedef struct {
    double *data;
    int64_t size;
} fastem_buffer;

/* `weights` may be NULL; no other pointer may. An int64_t result is a status. */
typedef struct {
    int64_t abi_version;
    const char *(*message)(int64_t status);

    /* These give NULL for what is no model. */
    double *(*weights)(fastem_buffer *model);
    double *(*means)(fastem_buffer *model);
    double *(*covariances)(fastem_buffer *model);
    int64_t (*prepare)(fastem_buffer *model);

    int64_t (*clear)(fastem_buffer *model, fastem_buffer *statistics);
    int64_t (*accumulate)(const fastem_matrix *X, const fastem_matrix *weights,
                          fastem_buffer *model, fastem_buffer *workspace,
                          fastem_buffer *statistics);
    int64_t (*merge)(fastem_buffer *part, fastem_buffer *whole);
    int64_t (*maximize)(fastem_buffer *statistics, fastem_buffer *workspace, fastem_buffer *model);
    int64_t (*step)(const fastem_matrix *X, const fastem_matrix *weights, fastem_buffer *workspace,
                    fastem_buffer *statistics, fastem_buffer *model);
    double (*log_likelihood)(fastem_buffer *statistics);

    int64_t (*score)(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                     const fastem_matrix *out);
    int64_t (*labels)(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                      const fastem_matrix *out);
    int64_t (*responsibilities)(const fastem_matrix *X, fastem_buffer *model,
                                fastem_buffer *workspace, const fastem_matrix *out);
    int64_t (*distances)(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                         const fastem_matrix *out);

    int64_t (*fit)(const fastem_matrix *X, const fastem_matrix *weights, int64_t seed,
                   fastem_buffer *fitter, fastem_buffer *model);
    int64_t (*refit)(const fastem_matrix *X, const fastem_matrix *weights, fastem_buffer *fitter,
                     fastem_buffer *model);
    int64_t (*outcome)(fastem_buffer *fitter, double *log_likelihood, int64_t *n_iter,
                       int64_t *converged);
} fastem_api;

#endif
