// Functions of one tensor. A work item does one vector of elements.

#include "activations.cl"

// As graphrt.backend.params.elementwise.Formula.
enum {
    ABS, NEG, SIGN, FLOOR, CEIL, ROUND, RECIPROCAL, SQRT, EXP, LOG, SIN, COS, TAN, ATAN, TANH, ERF, GELU, GELU_TANH,
    SOFTPLUS, SOFTSIGN, MISH, ELU, CELU, THRESHOLDED_RELU
};

#define ROOT_OF_TWO_OVER_PI 0.7978845608f

// log(1 + exp(x)), without overflow.
floats softplus(floats x) {
    return fmax(x, 0.0f) + log1p(exp(-fabs(x)));
}

// Lane by lane: PoCL's vector forms get a small angle wrong if another lane has a huge one.
floats trigonometric(int formula, floats x) {
    float lanes[WIDTH];
    store_floats(lanes, x);
    for (int lane = 0; lane < WIDTH; lane++) {
        float angle = lanes[lane];
        lanes[lane] = formula == SIN ? sin(angle) : formula == COS ? cos(angle) : tan(angle);
    }
    return load_floats(lanes);
}

floats evaluate(int formula, floats x, float alpha, float gamma) {
    switch (formula) {
        case ABS: return fabs(x);
        case NEG: return -x;
        case SIGN: return x != x ? x : sign(x);
        case FLOOR: return floor(x);
        case CEIL: return ceil(x);
        case ROUND: return rint(x);
        case RECIPROCAL: return 1.0f / x;
        case SQRT: return sqrt(x);
        case EXP: return exp(x);
        case LOG: return log(x);
        case SIN:
        case COS:
        case TAN: return trigonometric(formula, x);
        case ATAN: return atan(x);
        case TANH: return tanh(x);
        case ERF: return erf(x);
        case GELU: return x * (1.0f + erf(x * M_SQRT1_2_F)) / 2.0f;
        // (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not magnify the error of a tanh near -1.
        case GELU_TANH: return x / (1.0f + exp(-2.0f * ROOT_OF_TWO_OVER_PI * (x + 0.044715f * x * x * x)));
        case SOFTPLUS: return softplus(x);
        case SOFTSIGN: return x / (1.0f + fabs(x));
        case MISH: return x * tanh(softplus(x));
        case ELU: return gamma * (x < 0.0f ? alpha * expm1(x) : x);
        case CELU: return x < 0.0f ? alpha * expm1(x / alpha) : x;
        case THRESHOLDED_RELU: return x > alpha ? x : (floats)0.0f;
    }
    return NAN;
}

kernel void apply_activation(IN(float, x), OUT(float, y), int count, Activation activation) {
    OPEN(x); OPEN(y);
    int at = get_global_id(0) * WIDTH;
    if (at >= count) return;
    store_first(y + at, activate(load_first(x + at, count - at), activation), count - at);
}

kernel void apply_formula(IN(float, x), OUT(float, y), int count, int formula, float alpha, float gamma) {
    OPEN(x); OPEN(y);
    int at = get_global_id(0) * WIDTH;
    if (at >= count) return;
    store_first(y + at, evaluate(formula, load_first(x + at, count - at), alpha, gamma), count - at);
}
