// Where the run is: in which process, iteration, function and statement. The audit plants these macros in a
// copy of the sources. A site is a file's number and a line, in one integer.
#ifndef CONVLOOM_AUDIT_PLACES_HPP
#define CONVLOOM_AUDIT_PLACES_HPP

// Designs compile without optimization, which is several times quicker; the thin wrappers inline anyway.
#define AUDIT_THIN inline __attribute__((always_inline))

namespace convloom {
namespace audit {

constexpr int kNestings = 8;

struct Frame;
extern Frame* innermost;

// One call of a function. With its callers it names one copy of the hardware that inlining and unrolling make.
struct Frame {
  AUDIT_THIN Frame(int site, const void* return_address)
      : caller(innermost), call(return_address), statement(site * kNestings) {
    innermost = this;
  }
  AUDIT_THIN ~Frame() { innermost = caller; }

  Frame* caller;
  const void* call;  // tells apart two calls in one statement
  int statement;     // its site, times kNestings, plus the number of unrolled loops around it
  int turns[kNestings - 1];
};

// Lasts for one pass through the body of a pipelined loop.
struct Iteration {
  Iteration(int site, int interval, bool flushes);
  ~Iteration();
};

void enter_pipeline();
void turn_rolled_loop(int site);
void begin_process(int site);
void end_process();

// A variable of a dataflow region whose type cannot tell who writes it.
void watch(const void* variable, unsigned long size, int site);

}  // namespace audit
}  // namespace convloom

#define AUDIT_FUNCTION(site) ::convloom::audit::Frame audit_frame(site, __builtin_return_address(0));
#define AUDIT_AT(site, nesting) audit_frame.statement = site * ::convloom::audit::kNestings + nesting;
// For the lone statement of a branch or loop. This form takes no `else` that belongs to another `if`.
#define AUDIT_AT_LONE(site, nesting) \
  if ((audit_frame.statement = site * ::convloom::audit::kNestings + nesting), false) {} else
#define AUDIT_UNROLLED(nesting, counter) audit_frame.turns[nesting] = static_cast<int>(counter);
#define AUDIT_ROLLED(site) ::convloom::audit::turn_rolled_loop(site);
#define AUDIT_PIPELINE if (::convloom::audit::enter_pipeline(), false) {} else
#define AUDIT_ITERATION(site, interval, flushes) \
  const ::convloom::audit::Iteration audit_iteration(site, interval, flushes);
#define AUDIT_PROCESS(site) ::convloom::audit::begin_process(site);
#define AUDIT_PROCESS_END ::convloom::audit::end_process();
#define AUDIT_WATCH(variable, site) ::convloom::audit::watch(&variable, sizeof variable, site);

#endif
