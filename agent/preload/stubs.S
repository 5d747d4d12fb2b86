/* The exported functions of libphasor-preload.so, one for each STUB line of symbols.inc.
 *
 * Each jumps through its struct slot. While that is empty, it saves the arguments and asks
 * preload_resolve(slot, name, return address) where to jump. Nothing is left on the stack, since
 * wrappers take the call site from there, and nothing needs a relocation when a process starts.
 *
 * A symbol has a version that is not the default, which the loader binds references to and dlsym()
 * passes over. So a program that asks whether it has MPI gets the true answer. */

.macro STUB name, version=PHASOR
    .lcomm .Lslot\@, 16
    .section .rodata
.Lname\@:
    .asciz "\name"
    .text
    .balign 16
    .globl stub.\name\().\version
    .type stub.\name\().\version, %function
    .symver stub.\name\().\version, \name@\version
stub.\name\().\version:
    .cfi_startproc
    JUMP_THROUGH .Lslot\@, .Lname\@
    .cfi_endproc
    .size stub.\name\().\version, . - stub.\name\().\version
.endm

#if defined(__x86_64__)

.macro JUMP_THROUGH slot, name
    mov \slot(%rip), %r11
    test %r11, %r11
    jz 1f
    jmp *%r11
1:  lea \slot(%rip), %r11
    lea \name(%rip), %r10
    jmp resolve
.endm

.macro SAVE_OR_RESTORE move
    .set offset, 0
    .irp register, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7
    \move movups, %\register, offset(%rsp)
    .set offset, offset + 16
    .endr
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9
    \move mov, %\register, offset(%rsp)
    .set offset, offset + 8
    .endr
.endm
.macro SAVE instruction, register, place
    \instruction \register, \place
.endm
.macro RESTORE instruction, register, place
    \instruction \place, \register
.endm

    .text
    .type resolve, %function
resolve:
    .cfi_startproc
    sub $184, %rsp
    .cfi_adjust_cfa_offset 184
    SAVE_OR_RESTORE SAVE
    mov %r11, %rdi
    mov %r10, %rsi
    mov 184(%rsp), %rdx
    call preload_resolve
    mov %rax, %r11
    SAVE_OR_RESTORE RESTORE
    add $184, %rsp
    .cfi_adjust_cfa_offset -184
    jmp *%r11
    .cfi_endproc

#elif defined(__aarch64__)

.macro JUMP_THROUGH slot, name
    adrp x17, \slot
    add x17, x17, :lo12:\slot
    ldar x16, [x17]
    cbz x16, 1f
    br x16
1:  adrp x16, \name
    add x16, x16, :lo12:\name
    b resolve
.endm

.macro SAVE_OR_RESTORE move
    \move x0, x1, [sp, 16]
    \move x2, x3, [sp, 32]
    \move x4, x5, [sp, 48]
    \move x6, x7, [sp, 64]
    \move x8, x9, [sp, 80]
    \move q0, q1, [sp, 96]
    \move q2, q3, [sp, 128]
    \move q4, q5, [sp, 160]
    \move q6, q7, [sp, 192]
.endm

    .text
    .balign 4
    .type resolve, %function
resolve:
    .cfi_startproc
    stp x29, x30, [sp, -224]!
    .cfi_adjust_cfa_offset 224
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    SAVE_OR_RESTORE stp
    mov x0, x17
    mov x1, x16
    mov x2, x30
    bl preload_resolve
    mov x16, x0
    SAVE_OR_RESTORE ldp
    ldp x29, x30, [sp], 224
    .cfi_adjust_cfa_offset -224
    .cfi_restore x29
    .cfi_restore x30
    br x16
    .cfi_endproc

#else
#error "preloading needs x86-64 or arm64"
#endif

    .size resolve, . - resolve
    .globl preload_stubs_start, preload_stubs_end
    .hidden preload_stubs_start, preload_stubs_end
preload_stubs_start:
#include "symbols.inc"
preload_stubs_end:

    .section .note.GNU-stack, "", %progbits
