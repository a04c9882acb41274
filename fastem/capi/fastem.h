/* fastem's C interface, in two forms. No function allocates, starts a thread or keeps a pointer.
 *
 * The plain functions at the end are those of libfastem.so, which `fastem build-library` writes
 * and which needs no Python.
 *
 * fastem_api is for C code inside a Python process, and needs no library: Python hands over the
 * table, fastem.capi.table(), and the buffers, which the allocators of fastem.core make.
 */
#ifndef FASTEM_H
#define FASTEM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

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
    FASTEM_EMPTY_COLUMN = -18,
    FASTEM_WRONG_PROCESSOR = -100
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

/* ---- libfastem.so ---- */

/* Start from fastem_defaults, and make all the buffers of one model from the same options. */
typedef struct {
    int64_t n_components, n_features;
    const char *covariance_type; /* "full", "tied", "diag", "spherical", or "EII" to "VVV" */
    int64_t missing;             /* 1: a NaN is a missing cell. 0: it is FASTEM_NOT_FINITE */
    int64_t labelled;            /* 1: rows may have known labels */
    int64_t noise;               /* 1: there is a uniform component too */
    double noise_density;        /* 0 takes it from the data */
    double reg_covar;
    int64_t float32;             /* 1: float32 rows are worked on in float32 */
    int64_t textbook;            /* 1: plain EM, which is Python's method="em" */
    int64_t prior;               /* 1: Python's prior="auto". 0: plain maximum likelihood */
    int64_t n_init;              /* 0 leaves it to fastem */
    int64_t max_iter;            /* -1 leaves it to fastem */
    double tol;                  /* -1 leaves it to fastem */
} fastem_options;

fastem_options fastem_defaults(int64_t n_components, int64_t n_features);
const char *fastem_message(int64_t status);

/* FASTEM_OK, or FASTEM_WRONG_PROCESSOR. Then every function below gives that, NULL or NaN. */
int64_t fastem_check_processor(void);

/* The doubles that a buffer needs, or a negative status. */
int64_t fastem_model_size(const fastem_options *options);
int64_t fastem_statistics_size(const fastem_options *options);
int64_t fastem_workspace_size(const fastem_options *options);
int64_t fastem_fitter_size(const fastem_options *options);

/* Set up a buffer of exactly that size in your memory. Alignment to 64 bytes is fastest. */
int64_t fastem_init_model(const fastem_options *options, fastem_buffer *model);
int64_t fastem_init_statistics(const fastem_options *options, fastem_buffer *statistics);
int64_t fastem_init_workspace(const fastem_options *options, fastem_buffer *workspace);
int64_t fastem_init_fitter(const fastem_options *options, fastem_buffer *fitter);

/* The rest are the operations of fastem.core. fastem_noise_box gives NULL for a model without noise. */
double *fastem_weights(fastem_buffer *model);
double *fastem_means(fastem_buffer *model);
double *fastem_covariances(fastem_buffer *model);
double *fastem_noise_box(fastem_buffer *model);
int64_t fastem_prepare(fastem_buffer *model);
int64_t fastem_is_degenerate(fastem_buffer *model, int64_t k); /* 1, 0 or a status */

int64_t fastem_clear(fastem_buffer *model, fastem_buffer *statistics);
int64_t fastem_accumulate(const fastem_matrix *X, const fastem_matrix *weights,
                          fastem_buffer *model, fastem_buffer *workspace,
                          fastem_buffer *statistics);
int64_t fastem_accumulate_labelled(const fastem_matrix *X, const fastem_matrix *weights,
                                   const fastem_matrix *labels, fastem_buffer *model,
                                   fastem_buffer *workspace, fastem_buffer *statistics);
int64_t fastem_merge(fastem_buffer *part, fastem_buffer *whole);
int64_t fastem_maximize(fastem_buffer *statistics, fastem_buffer *workspace, fastem_buffer *model);
int64_t fastem_step(const fastem_matrix *X, const fastem_matrix *weights, fastem_buffer *workspace,
                    fastem_buffer *statistics, fastem_buffer *model);
double fastem_log_likelihood(fastem_buffer *statistics);
/* Writes K values, K * D values, and as many as the model's covariances have. */
int64_t fastem_moments(fastem_buffer *statistics, fastem_buffer *model, double *mass, double *total,
                       double *scatter);

int64_t fastem_score(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                     const fastem_matrix *out);
int64_t fastem_labels(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                      const fastem_matrix *out);
int64_t fastem_responsibilities(const fastem_matrix *X, fastem_buffer *model,
                                fastem_buffer *workspace, const fastem_matrix *out);
int64_t fastem_distances(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                         const fastem_matrix *out);
int64_t fastem_log_components(const fastem_matrix *X, fastem_buffer *model,
                              fastem_buffer *workspace, const fastem_matrix *out);
int64_t fastem_top(const fastem_matrix *X, fastem_buffer *model, fastem_buffer *workspace,
                   const fastem_matrix *indices, const fastem_matrix *probabilities);

int64_t fastem_fit(const fastem_matrix *X, const fastem_matrix *weights, int64_t seed,
                   fastem_buffer *fitter, fastem_buffer *model);
int64_t fastem_fit_labelled(const fastem_matrix *X, const fastem_matrix *weights,
                            const fastem_matrix *labels, int64_t seed, fastem_buffer *fitter,
                            fastem_buffer *model);
int64_t fastem_refit(const fastem_matrix *X, const fastem_matrix *weights, fastem_buffer *fitter,
                     fastem_buffer *model);
int64_t fastem_outcome(fastem_buffer *fitter, double *log_likelihood, int64_t *n_iter,
                       int64_t *converged);

#ifdef __cplusplus
}
#endif

#endif
