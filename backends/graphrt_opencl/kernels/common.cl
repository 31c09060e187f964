// What every kernel file starts with. The language is OpenCL C 1.2, with no doubles and no extensions.
//
// Tensors share one buffer, and sub-buffers have alignment rules, so a tensor is passed as a buffer and a byte offset.
// A kernel declares it with IN, OUT or INOUT, and calls OPEN once to move the pointer to the tensor:
//
//     kernel void double_values(IN(float, x), OUT(float, y), int count) {
//         OPEN(x); OPEN(y);
//         ...
//
// The type must be a scalar one, as a tensor is aligned to no more than that. Vectors are read with vloadn.
// A tensor that is left out is a null pointer.

#define IN(type, name) global const type *name, ulong name##_offset
#define OUT(type, name) global type *name, ulong name##_offset
#define INOUT(type, name) global type *name, ulong name##_offset
#define OPEN(name) name += name##_offset / sizeof(*name)
