/* libc has its like in setjmp, makecontext and clone, which other libraries replace. */
#include "shim/os/machine.h"

#include <sys/auxv.h>
#include <sys/syscall.h>

#define TEXT_OF(number) #number
#define NUMBER(name) TEXT_OF(name)
#define BEGIN(name)                                                         \
    ".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n" \
    ".type " #name ", %function\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n.popsection\n"

/* clang-format off */
#if defined(__x86_64__)

/* Where there is no shadow stack, rdssp does nothing. */
__asm__(BEGIN(machine_call)
    ".cfi_startproc\n"
    "push %rbp\n"
    ".cfi_def_cfa_offset 16\n"
    ".cfi_offset %rbp, -16\n"
    "mov %rsp, %rbp\n"
    ".cfi_def_cfa_register %rbp\n"
    "push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    ".cfi_offset %rbx, -24; .cfi_offset %r12, -32; .cfi_offset %r13, -40\n"
    ".cfi_offset %r14, -48; .cfi_offset %r15, -56\n"
    "xor %eax, %eax; rdsspq %rax; push %rax\n"
    "mov %rbp, (%rcx)\n"
    "test %rdx, %rdx; cmovne %rdx, %rsp\n"
    "mov %rdi, %rax; mov %rsi, %rdi; call *%rax\n"
    "xor %eax, %eax\n"
    ".Lmachine_return:\n"
    "lea -40(%rbp), %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    ".cfi_def_cfa %rsp, 8\n"
    "ret\n"
    ".cfi_endproc\n"
    END(machine_call));

__asm__(BEGIN(machine_abandon)
    "mov %rdi, %rbp; mov %esi, %eax\n"
    "1: xor %ecx, %ecx; rdsspq %rcx\n"
    "cmp -48(%rbp), %rcx; jae .Lmachine_return\n"
    "mov $1, %ecx; incsspq %rcx; jmp 1b\n"
    END(machine_abandon));

__asm__(BEGIN(machine_clone)
    "mov %rcx, %r9; mov %rdx, %r10\n"
    "mov $" NUMBER(SYS_clone) ", %eax; syscall\n"
    "test %rax, %rax; jz 1f; ret\n"
    "1: xor %ebp, %ebp; mov %r8, %rdi; call *%r9\n"
    "xor %edi, %edi; mov $" NUMBER(SYS_exit) ", %eax; syscall\n"
    END(machine_clone));

__asm__(BEGIN(machine_signal_return)
    "mov $" NUMBER(SYS_rt_sigreturn) ", %rax; syscall\n"
    END(machine_signal_return));

#define INSTRUCTION(context) (context)->uc_mcontext.gregs[REG_RIP]
#define STACK(context) (context)->uc_mcontext.gregs[REG_RSP]
#define FIRST_ARGUMENT(context) (context)->uc_mcontext.gregs[REG_RDI]
#define SECOND_ARGUMENT(context) (context)->uc_mcontext.gregs[REG_RSI]
#define THIRD_ARGUMENT(context) (context)->uc_mcontext.gregs[REG_RDX]
#define FOURTH_ARGUMENT(context) (context)->uc_mcontext.gregs[REG_R10]
#define RESULT(context) (context)->uc_mcontext.gregs[REG_RAX]

#else

__asm__(BEGIN(machine_call)
    ".cfi_startproc\n"
    "stp x29, x30, [sp, -160]!\n"
    "mov x29, sp\n"
    ".cfi_def_cfa x29, 160; .cfi_offset x29, -160; .cfi_offset x30, -152\n"
    "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]\n"
    "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]\n"
    "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]\n"
    "stp d14, d15, [sp, 144]\n"
    "str x29, [x3]\n"
    "cbz x2, 1f; mov sp, x2\n"
    "1: mov x9, x0; mov x0, x1; blr x9\n"
    "mov w0, 0\n"
    ".Lmachine_return:\n"
    "mov sp, x29\n"
    "ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]\n"
    "ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]\n"
    "ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]\n"
    "ldp d14, d15, [sp, 144]\n"
    "ldp x29, x30, [sp], 160\n"
    ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30\n"
    "ret\n"
    ".cfi_endproc\n"
    END(machine_call));

__asm__(BEGIN(machine_abandon)
    "mov x29, x0; mov w0, w1; b .Lmachine_return\n"
    END(machine_abandon));

__asm__(BEGIN(machine_clone)
    "mov x9, x3; mov x10, x4; mov x4, x2\n"
    "mov x8, " NUMBER(SYS_clone) "; svc 0\n"
    "cbz x0, 1f; ret\n"
    "1: mov x29, 0; mov x0, x10; blr x9\n"
    "mov x0, 0; mov x8, " NUMBER(SYS_exit) "; svc 0\n"
    END(machine_clone));

__asm__(BEGIN(machine_signal_return)
    "mov x8, " NUMBER(SYS_rt_sigreturn) "; svc 0\n"
    END(machine_signal_return));

#define INSTRUCTION(context) (context)->uc_mcontext.pc
#define STACK(context) (context)->uc_mcontext.sp
#define FIRST_ARGUMENT(context) (context)->uc_mcontext.regs[0]
#define SECOND_ARGUMENT(context) (context)->uc_mcontext.regs[1]
#define THIRD_ARGUMENT(context) (context)->uc_mcontext.regs[2]
#define FOURTH_ARGUMENT(context) (context)->uc_mcontext.regs[3]
#define RESULT(context) FIRST_ARGUMENT(context)

#endif
/* clang-format on */

uintptr_t machine_page_bytes;

void machine_start(void)
{
    machine_page_bytes = getauxval(AT_PAGESZ);
}

void machine_abandon_on_return(ucontext_t *context, uintptr_t frame, uint32_t result)
{
    typedef __typeof__(INSTRUCTION(context)) word;
    INSTRUCTION(context) = (word)(uintptr_t)machine_abandon;
    FIRST_ARGUMENT(context) = (word)frame;
    SECOND_ARGUMENT(context) = result;
}

uintptr_t machine_instruction_of(const ucontext_t *context)
{
    return (uintptr_t)INSTRUCTION(context);
}

uintptr_t machine_stack_of(const ucontext_t *context)
{
    return (uintptr_t)STACK(context);
}

struct call_arguments machine_arguments_of(const ucontext_t *context)
{
    return (struct call_arguments){
        {(uint64_t)FIRST_ARGUMENT(context), (uint64_t)SECOND_ARGUMENT(context),
         (uint64_t)THIRD_ARGUMENT(context), (uint64_t)FOURTH_ARGUMENT(context)}};
}

void machine_answer_call(ucontext_t *context, int64_t result)
{
    RESULT(context) = (__typeof__(RESULT(context)))result;
}
