"""From a kernel's source to machine code, and from there to threads. Only this package sees LLVM and the CPU."""
