/* Fit a mixture to a file of numbers, from two seeds on two threads: fit_file FILE D K */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <fastem.h>

typedef struct {
    const fastem_options *options;
    const fastem_matrix *X;
    int64_t seed;
    fastem_buffer model, fitter; /* each thread has its own */
} job;

static void fail(const char *reason)
{
    fprintf(stderr, "fit_file: %s\n", reason);
    exit(1);
}

static int64_t check(int64_t status)
{
    if (status < 0)
        fail(fastem_message(status));
    return status;
}

static double *resize(double *values, int64_t count)
{
    if (!(values = realloc(values, count * sizeof(double))))
        fail("out of memory");
    return values;
}

static fastem_buffer allocate(int64_t size)
{
    return (fastem_buffer){resize(NULL, check(size)), size};
}

/* Numbers are separated by commas or white space, and "nan" is a missing cell. */
static fastem_matrix read_rows(const char *path, int64_t D)
{
    FILE *file = fopen(path, "r");
    if (!file)
        fail("the file cannot be opened");
    int64_t count = 0, room = 1024;
    double *values = resize(NULL, room);
    while (fscanf(file, "%lf ,", &values[count]) == 1)
        if (++count == room)
            values = resize(values, room *= 2);
    if (!feof(file) || count % D)
        fail("the file must hold only whole rows of numbers");
    fclose(file);
    return (fastem_matrix){values, FASTEM_FLOAT64, count / D, D, D, 1};
}

static void *fit(void *argument)
{
    job *work = argument;
    work->model = allocate(fastem_model_size(work->options));
    work->fitter = allocate(fastem_fitter_size(work->options));
    check(fastem_init_model(work->options, &work->model));
    check(fastem_init_fitter(work->options, &work->fitter));
    check(fastem_fit(work->X, NULL, work->seed, &work->fitter, &work->model));
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4 || atoi(argv[2]) < 1)
        fail("usage: fit_file FILE COLUMNS COMPONENTS");
    const int D = atoi(argv[2]), K = atoi(argv[3]);
    const fastem_matrix X = read_rows(argv[1], D);
    fastem_options options = fastem_defaults(K, D);
    options.missing = 1;

    job jobs[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        jobs[i] = (job){.options = &options, .X = &X, .seed = i};
        if (pthread_create(&threads[i], NULL, fit, &jobs[i]))
            fail("a thread cannot be started");
    }
    for (int i = 0; i < 2; i++) {
        double log_likelihood;
        int64_t n_iter, converged;
        pthread_join(threads[i], NULL);
        check(fastem_outcome(&jobs[i].fitter, &log_likelihood, &n_iter, &converged));
        printf("log-likelihood %.17g means", log_likelihood);
        for (int j = 0; j < K * D; j++)
            printf(" %.17g", fastem_means(&jobs[i].model)[j]);
        printf("\n");
        free(jobs[i].model.data);
        free(jobs[i].fitter.data);
    }
    free(X.data);
    return 0;
}
