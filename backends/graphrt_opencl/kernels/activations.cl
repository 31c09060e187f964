// The activations that a convolution can apply itself. A NaN stays one.

#include "vectors.cl"

// As graphrt.backend.params.elementwise.ActivationKind.
enum { IDENTITY, RELU, LEAKY_RELU, CLIP, HARD_SIGMOID, HARD_SWISH, SIGMOID, SWISH };

typedef struct {
    int kind;
    float alpha;
    float beta;
    float scale;
    float shift;
} Activation;

floats between(floats x, float low, float high) {
    x = x < low ? (floats)low : x;
    return x > high ? (floats)high : x;
}

floats apply_kind(floats x, Activation activation) {
    int kind = activation.kind;
    if (kind == IDENTITY) return x;
    if (kind == RELU) return x < 0.0f ? (floats)0.0f : x;
    if (kind == LEAKY_RELU) return x < 0.0f ? x * activation.alpha : x;
    if (kind == CLIP) return between(x, activation.alpha, activation.beta);
    if (kind <= HARD_SWISH) {
        floats gate = between(activation.alpha * x + activation.beta, 0.0f, 1.0f);
        return kind == HARD_SWISH ? x * gate : gate;
    }
    floats above = kind == SWISH ? x : (floats)1.0f;
    return above / (1.0f + exp(-activation.alpha * x));
}

floats activate(floats x, Activation activation) {
    x = apply_kind(x, activation);
    return activation.scale == 1.0f && activation.shift == 0.0f ? x : activation.scale * x + activation.shift;
}
