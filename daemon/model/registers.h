/* The general registers of the machine that phasor was built for, by their DWARF numbers. */
#pragma once

#include <elf.h>
#include <stdint.h>

#if defined(__x86_64__)
#define REGISTERS_MACHINE EM_X86_64
#define REGISTERS 17
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_PC 16
#define REGISTER_RETURN REGISTER_PC
/* What a function must give back to its caller. */
#define REGISTERS_KEPT 3, REGISTER_FP, 12, 13, 14, 15, REGISTER_RETURN
/* What to ask perf for, and the order in which it comes. */
#define REGISTERS_PERF_MASK UINT64_C(0xff01ff)
#define REGISTERS_PERF_ORDER 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15
#define REGISTERS_ADDRESS_MASK UINT64_MAX

#elif defined(__aarch64__)
#define REGISTERS_MACHINE EM_AARCH64
#define REGISTERS 33
#define REGISTER_FP 29
#define REGISTER_RETURN 30
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTERS_KEPT 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, REGISTER_FP, REGISTER_RETURN
#define REGISTERS_PERF_MASK ((UINT64_C(1) << REGISTERS) - 1)
#define REGISTERS_PERF_ORDER                                                                       \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,  \
        26, 27, 28, 29, 30, 31, 32
/* Pointer authentication signs a return address in the bits above. */
#define REGISTERS_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

#else
#error "phasor unwinds stacks on x86-64 and arm64 only"
#endif

#define REGISTERS_KEPT_COUNT sizeof((uint8_t[]){ REGISTERS_KEPT })
