#pragma once
// The usual steps of lanes.cc, for x86 with BMI2. They need all its registers, and compilers spill
// them: their code has half as many instructions again.
//
// Each returns the number of a lane whose next entry has no bits, and leaves that step to the
// caller. A window of the stream lasts for three steps.

#include <cstddef>

#include "server/codec/jpeg/lanes.h"

namespace stoker::codec::jpeg::x86 {

static_assert(3 * Automaton::kMaxStepBits <= 56 && sizeof(Automaton::Entry) == 4);
static_assert(offsetof(Automaton::Tables, entries) == 0 && offsetof(Automaton::Entry, bits) == 0 &&
              offsetof(Automaton::Entry, advance) == 1 && offsetof(Automaton::Entry, bias) == 2);
static_assert(offsetof(DecodeLane, state) == 4 && offsetof(DecodeLane, origin) == 8 &&
              offsetof(SkimLane, state) == 4 && offsetof(SkimLane, out) == 8);

/// A window's lowest set bit is a marker, which tells how many bits have been taken.
template <int kCount>
[[gnu::naked, gnu::noinline]] int decode(const Automaton::Tables* /*rdi*/,
                                         const std::uint8_t* /*rsi*/, DecodeLane* /*rdx*/) {
  asm volatile(R"(
  .macro each_lane do
                       \do 0, %%r8, %%r12
    .if %c[count] > 1; \do 1, %%r9, %%r13; .endif
    .if %c[count] > 2; \do 2, %%r10, %%r14; .endif
    .if %c[count] > 3; \do 3, %%r11, %%r15; .endif
  .endm
  .macro resume lane, window, state
    mov $1, \window
    mov \lane * %c[size] + 4(%%rbx), \state\()d
  .endm
  .macro count_bits lane, window, state
    tzcnt \window, %%rax
    add \lane * %c[size](%%rbx), %%eax
    mov %%eax, \lane * %c[size](%%rbx)
  .endm
  .macro refill lane, window, state
    count_bits \lane, \window, \state
    mov %%eax, %%ecx
    shr $3, %%eax
    and $7, %%ecx
    movbe (%%rsi, %%rax), \window
    shlx %%rcx, \window, \window
    or $1, \window
  .endm
  .macro step lane, window, state
    shrx %%rbp, \window, %%rax
    add %c[table](%%rdi, \state, 4), %%eax
    movzbl (%%rdi, %%rax, 4), %%ecx
    neg %%ecx
    jz 2\lane\()f
    movzbl 1(%%rdi, %%rax, 4), %%edx
    add %%edx, \state\()d
    movzwl %c[next](%%rdi, \state, 2), \state\()d
    shrx %%rcx, \window, %%rdx
    neg %%ecx
    shlx %%rcx, \window, \window
    add 2(%%rdi, %%rax, 4), %%dx
    movzwl %c[place](%%rdi, \state, 2), %%eax
    mov \lane * %c[size] + 8(%%rbx), %%rcx
    mov %%dx, (%%rcx, %%rax, 2)
  .endm
  .macro stop lane, window, state
  2\lane:
    mov $\lane, %%edx
    jmp 3f
  .endm
  .macro hand_back lane, window, state
    count_bits \lane, \window, \state
    mov \state\()d, \lane * %c[size] + 4(%%rbx)
  .endm

    .irp saved, rbx, rbp, r12, r13, r14, r15; push %%\saved; .endr
    mov %%rdx, %%rbx
    mov %[shift], %%ebp
    each_lane resume
    .p2align 5
  1:
    each_lane refill
    .rept 3; each_lane step; .endr
    jmp 1b
    each_lane stop
  3:
    each_lane hand_back
    mov %%edx, %%eax
    .irp saved, r15, r14, r13, r12, rbp, rbx; pop %%\saved; .endr
    ret

  .irp name, each_lane, resume, count_bits, refill, step, stop, hand_back; .purgem \name; .endr
  )" ::[count] "i"(kCount),
               [size] "i"(sizeof(DecodeLane)), [shift] "i"(64 - Automaton::kLookupBits),
               [table] "i"(offsetof(Automaton::Tables, decode.table)),
               [next] "i"(offsetof(Automaton::Tables, decode.next)),
               [place] "i"(offsetof(Automaton::Tables, decode.place)));
}

/// Gives -1 once it has used so many windows. The last three arguments are kept on the stack.
template <int kCount>
[[gnu::naked, gnu::noinline]] int skim(const Automaton::Tables* /*rdi*/,
                                       const std::uint8_t* /*rsi*/, SkimLane* /*rdx*/,
                                       std::size_t /*windows, in rcx*/) {
  asm volatile(R"(
  .macro each_lane do
                       \do 0, %%rbx, %%r8, %%r9, %%r10
    .if %c[count] > 1; \do 1, %%rdx, %%r11, %%r12, %%r13; .endif
    .if %c[count] > 2; \do 2, %%rsi, %%r14, %%r15, %%rbp; .endif
  .endm
  .macro resume lane, window, bit, state, out
    mov \lane * %c[size](%%rax), \bit\()d
    mov \lane * %c[size] + 4(%%rax), \state\()d
    mov \lane * %c[size] + 8(%%rax), \out
  .endm
  .macro refill lane, window, bit, state, out
    mov \bit\()d, %%eax
    shr $3, %%eax
    add 16(%%rsp), %%rax
    mov \bit\()d, %%ecx
    and $7, %%ecx
    movbe (%%rax), \window
    shlx %%rcx, \window, \window
  .endm
  .macro step lane, window, bit, state, out
    mov \window, %%rax
    shr %[shift], %%rax
    add %c[table](%%rdi, \state, 4), %%eax
    movzbl (%%rdi, %%rax, 4), %%ecx
    test %%ecx, %%ecx
    jz 2\lane\()f
    movzbl 1(%%rdi, %%rax, 4), %%eax
    mov \bit\()d, (\out)
    add %c[step](%%rdi, \state, 8), \out
    mov %c[origin](%%rdi, \state, 4), \state\()d
    add %%eax, \state\()d
    shlx %%rcx, \window, \window
    add %%ecx, \bit\()d
  .endm
  .macro stop lane, window, bit, state, out
  2\lane:
    mov $\lane, %%eax
    jmp 3f
  .endm
  .macro hand_back lane, window, bit, state, out
    mov \bit\()d, \lane * %c[size](%%rcx)
    mov \state\()d, \lane * %c[size] + 4(%%rcx)
    mov \out, \lane * %c[size] + 8(%%rcx)
  .endm

    .irp saved, rbx, rbp, r12, r13, r14, r15, rsi, rdx, rcx; push %%\saved; .endr
    mov %%rdx, %%rax
    each_lane resume
    .p2align 5
  1:
    each_lane refill
    .rept 3; each_lane step; .endr
    decq (%%rsp)
    jnz 1b
    mov $-1, %%eax
    jmp 3f
    each_lane stop
  3:
    mov 8(%%rsp), %%rcx
    each_lane hand_back
    .irp saved, rcx, rdx, rsi, r15, r14, r13, r12, rbp, rbx; pop %%\saved; .endr
    ret

  .irp name, each_lane, resume, refill, step, stop, hand_back; .purgem \name; .endr
  )" ::[count] "i"(kCount),
               [size] "i"(sizeof(SkimLane)), [shift] "i"(64 - Automaton::kLookupBits),
               [table] "i"(offsetof(Automaton::Tables, skim.table)),
               [origin] "i"(offsetof(Automaton::Tables, skim.origin)),
               [step] "i"(offsetof(Automaton::Tables, skim.step_bytes)));
}

}  // namespace stoker::codec::jpeg::x86
