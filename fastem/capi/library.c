/* The part of libfastem.so that is not compiled from Python. `source.py` writes the two includes.
 *
 * It is built for the plainest processor, so that it can refuse one that the rest would crash on.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "fastem.h"
#pragma GCC visibility pop

#include "links.h"
#include "set_up.h"

#define COUNT(array) (int64_t)(sizeof(array) / sizeof(*(array)))
#define LARGEST_SIZE 0x1p44 /* doubles; a larger one's checksum might not be exact */

typedef double lay_out(const fastem_options *options, double *memory);

static int kind_of(const char *name)
{
    static const char *const names[] = {KINDS};
    for (int kind = 0; name && kind < COUNT(names); kind++)
        if (strcmp(name, names[kind]) == 0)
            return kind;
    return -1;
}

fastem_options fastem_defaults(int64_t n_components, int64_t n_features)
{
    return (fastem_options){.n_components = n_components, .n_features = n_features, DEFAULTS};
}

const char *fastem_message(int64_t status)
{
    static const char *const messages[] = {MESSAGES};
    int is_known = status <= 0 && status > -COUNT(messages) && messages[-status];
    return is_known ? messages[-status] : "unknown status";
}

int64_t fastem_check_processor(void)
{
    return HAS_INSTRUCTIONS ? FASTEM_OK : FASTEM_WRONG_PROCESSOR;
}

static int64_t size_of(lay_out *plan, const fastem_options *options)
{
    int64_t status = fastem_check_processor();
    if (status == FASTEM_OK)
        status = options ? status_of(options) : FASTEM_BAD_ARGUMENT;
    if (status != FASTEM_OK)
        return status;
    double size = plan(options, NULL);
    return size <= LARGEST_SIZE ? (int64_t)size : FASTEM_BAD_ARGUMENT;
}

static int64_t init(lay_out *plan, const fastem_options *options, fastem_buffer *buffer)
{
    int64_t size = size_of(plan, options);
    if (size < 0)
        return size;
    if (!buffer || !buffer->data || (uintptr_t)buffer->data % sizeof(double) || buffer->size != size)
        return FASTEM_BAD_BUFFER;
    memset(buffer->data, 0, size * sizeof(double));
    plan(options, buffer->data);
    return FASTEM_OK;
}

int64_t fastem_model_size(const fastem_options *options)
{
    return size_of(lay_out_model, options);
}

int64_t fastem_statistics_size(const fastem_options *options)
{
    return size_of(lay_out_statistics, options);
}

int64_t fastem_workspace_size(const fastem_options *options)
{
    return size_of(lay_out_workspace, options);
}

int64_t fastem_fitter_size(const fastem_options *options)
{
    return size_of(lay_out_fitter, options);
}

int64_t fastem_init_model(const fastem_options *options, fastem_buffer *model)
{
    int64_t status = init(lay_out_model, options, model);
    return status ? status : fastem_furnish(model, options->reg_covar, options->noise_density);
}

int64_t fastem_init_statistics(const fastem_options *options, fastem_buffer *statistics)
{
    return init(lay_out_statistics, options, statistics);
}

int64_t fastem_init_workspace(const fastem_options *options, fastem_buffer *workspace)
{
    return init(lay_out_workspace, options, workspace);
}

int64_t fastem_init_fitter(const fastem_options *options, fastem_buffer *fitter)
{
    return init(lay_out_fitter, options, fitter);
}
