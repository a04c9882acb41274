// Runs Armadillo's EM for bench/peers.py. Arrays are NumPy's, so a row of X is a column here.
#include <armadillo>

using namespace arma;

template <typename Model, typename T>
double learn(Model &model, const Mat<T> &X, int steps, bool score) {
    if (!model.learn(X, model.n_gaus(), eucl_dist, keep_existing, 0, steps, T(1e-10), false))
        return datum::nan;
    return score ? model.avg_log_p(X) : 0;
}

template <typename T>
double run(T *rows, int n, int D, int K, bool full, T *weights, T *means, T *covariances,
           int steps, bool score) {
    const Mat<T> X(rows, D, n, false, true), centres(means, D, K);
    const Row<T> hefts(weights, K);
    if (full) {
        gmm_priv::gmm_full<T> model;
        model.set_params(centres, Cube<T>(covariances, D, D, K), hefts);
        return learn(model, X, steps, score);
    }
    gmm_priv::gmm_diag<T> model;
    model.set_params(centres, Mat<T>(covariances, D, K), hefts);
    return learn(model, X, steps, score);
}

extern "C" {
auto *run_float64 = run<double>;
auto *run_float32 = run<float>;
}
