// Where the run is: in which process, iteration, function and statement. The audit inserts these macros in a
// copy of the sources. A position is the number of a token there.
#ifndef CONVLOOM_AUDIT_SCOPES_HPP
#define CONVLOOM_AUDIT_SCOPES_HPP

#include "sampling.hpp"

namespace convloom {
namespace audit {

constexpr int kNestings = 8;

struct StackFrame;
extern StackFrame* innermost;

// One call of a function. With its callers it names one copy of the hardware that inlining and unrolling make.
struct StackFrame {
  AUDIT_INLINE explicit StackFrame(int position) {
    if (AUDIT_IS_QUICK) {
      calling_site = site;
      caller_worked = worked;
      worked = Flag::no;
    } else {
      caller = innermost;
      statement = position * kNestings;
      innermost = this;
    }
  }

  AUDIT_INLINE ~StackFrame() {
    if (AUDIT_IS_QUICK) {
      return_quickly();
    } else {
      innermost = caller;
    }
  }

  AUDIT_INLINE void reach(int number, int place) {
    AUDIT_IF_QUICK(static_cast<void>(site = static_cast<Site>(number)));
    covered[number] = true;
    statement = place;
    asm volatile("" ::: "memory");  // so that a crash finds it stored
  }

  AUDIT_INLINE void count(int nesting, int counter) {
    AUDIT_IF_QUICK();
    counters[nesting] = counter;
  }

  AUDIT_INLINE void return_quickly() {
    site = calling_site;
    if (worked == Flag::yes) return mark_work();
    worked = caller_worked;
  }

  StackFrame* caller;
  int statement;  // its position, times kNestings, plus the number of unrolled loops around it
  int counters[kNestings - 1];
  Site calling_site;  // these two take the place of the others in a quick iteration
  Flag caller_worked;
};

// Tells the first arm of a `?:` from the second, since each is hardware of its own.
extern int arms;

AUDIT_INLINE constexpr void enter_arm(int arm) {
  if (!__builtin_is_constant_evaluated()) arms += arm;
}

template <int Arm, typename T>
AUDIT_INLINE constexpr T leave_arm(T value) {
  enter_arm(-Arm);
  return value;
}

// Lasts for one entry of a pipelined loop.
struct Pipeline {
  explicit Pipeline(int position);
  ~Pipeline();
  explicit operator bool() const { return false; }
};

// Lasts for one run of its body.
struct Iteration {
  Iteration(int interval, bool flushes, bool can_be_quick);
  ~Iteration();

  bool starts_quickly = false;
};

// Lasts for one run of a dataflow region.
struct Region {
  Region();
  ~Region();
};

// Lasts for one run of the body of any other loop that is not unrolled.
struct RolledIteration {
  RolledIteration(int position, bool is_marked);
  ~RolledIteration();

  int outer_loop;
};

// Lasts from an expression_balance pragma to the end of its block.
extern bool balances_sums;

struct Balance {
  AUDIT_INLINE explicit Balance(bool is_on) : outside(balances_sums) { balances_sums = is_on; }
  AUDIT_INLINE ~Balance() { balances_sums = outside; }

  bool outside;
};

void begin_process(int position);
void end_process();

// A variable of a dataflow region whose type cannot tell who writes it.
void watch(const void* variable, unsigned long size, int position);

}  // namespace audit
}  // namespace convloom

#define AUDIT_FUNCTION(position) ::convloom::audit::StackFrame audit_frame(position);
#ifdef __OPTIMIZE__
#define AUDIT_AT(position, nesting) audit_frame.reach(__COUNTER__, position * ::convloom::audit::kNestings + nesting);
#define AUDIT_UNROLLED(nesting, counter) audit_frame.count(nesting, static_cast<int>(counter));
#else
#define AUDIT_AT(position, nesting) audit_frame.statement = position * ::convloom::audit::kNestings + nesting;
#define AUDIT_UNROLLED(nesting, counter) audit_frame.counters[nesting] = static_cast<int>(counter);
#endif
#define AUDIT_ARM(arm) ::convloom::audit::leave_arm<arm>((::convloom::audit::enter_arm(arm),
#define AUDIT_ARM_END ))
#define AUDIT_ROLLED(position, is_marked) const ::convloom::audit::RolledIteration audit_rolled(position, is_marked);
#define AUDIT_PIPELINE(position) if (const ::convloom::audit::Pipeline audit_pipeline{position}) {} else
#define AUDIT_ITERATION(interval, flushes) const ::convloom::audit::Iteration audit_iteration(interval, flushes, false);
#define AUDIT_REGION const ::convloom::audit::Region audit_region;
#define AUDIT_BALANCE(position, is_on) const ::convloom::audit::Balance audit_balance##position(is_on);
#define AUDIT_PROCESS(position) ::convloom::audit::begin_process(position);
#define AUDIT_PROCESS_END ::convloom::audit::end_process();
#define AUDIT_WATCH(variable, position) ::convloom::audit::watch(&variable, sizeof variable, position);

#endif
