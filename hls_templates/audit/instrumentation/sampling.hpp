// A short run compiles without optimization, which is several times quicker, and shows the recorder everything.
// A long run is optimized and shows it a sample of the iterations. The others are quick: they compute and check every
// value, but only mark the statements that did work or went wrong. recorder/sample.hpp follows those marks up.
#ifndef CONVLOOM_AUDIT_SAMPLING_HPP
#define CONVLOOM_AUDIT_SAMPLING_HPP

#define AUDIT_INLINE inline __attribute__((always_inline))

namespace convloom {
namespace audit {

// The same for as long as any function of the design runs. So the compiler may ask once, and keeps only the quick
// half of all that it inlines in `run_quickly`.
__attribute__((const)) bool is_quick();

// Of a statement. No type here is one that the design's values have, so the compiler can keep marks in registers.
enum class Flag : bool { no, yes };
enum class Site : int {};
enum class Evidence : unsigned long long {};

struct Mark {
  Evidence suspicion;  // not 0 if a check has failed
  Flag worked;         // with an Int, a memory or a stream, itself or in a call
};

extern Mark marks[];
extern Site site;      // the running statement of a quick iteration
extern Flag worked;    // its function, so far
extern bool* covered;  // for each statement, whether the running loop has had it in its sample

AUDIT_INLINE void mark_work() { marks[static_cast<int>(site)].worked = worked = Flag::yes; }

// Without a branch, which would keep the compiler from treating a loop as plain arithmetic.
AUDIT_INLINE void suspect(unsigned long long evidence) {
  Evidence& suspicion = marks[static_cast<int>(site)].suspicion;
  suspicion = static_cast<Evidence>(static_cast<unsigned long long>(suspicion) | evidence);
}

template <typename Body>
__attribute__((flatten)) bool run_quickly(void* body) {
  if (!is_quick()) __builtin_unreachable();
  return (*static_cast<Body*>(body))();
}

// Only within this call is `is_quick` true.
bool call_quickly(bool (*run)(void*), void* body);

// Returns whether the body left its loop.
template <typename Body>
AUDIT_INLINE bool run_iteration(bool quickly, Body body) {
  return quickly ? call_quickly(run_quickly<Body>, &body) : body();
}

}  // namespace audit
}  // namespace convloom

#ifdef __OPTIMIZE__
#define AUDIT_IS_QUICK ::convloom::audit::is_quick()
#define AUDIT_IF_QUICK(...) \
  if (AUDIT_IS_QUICK) return __VA_ARGS__
// The inner loop runs once, and takes the body's `break` and `continue`.
#define AUDIT_BODY(interval, flushes) \
  const ::convloom::audit::Iteration audit_iteration(interval, flushes, true); \
  if (::convloom::audit::run_iteration(audit_iteration.starts_quickly, [&]() -> bool { \
        bool audit_open = true; \
        for (; audit_open; audit_open = false) {
#define AUDIT_BODY_END } return audit_open; })) break;
#else
#define AUDIT_IS_QUICK false
#define AUDIT_IF_QUICK(...) static_cast<void>(0)
#define AUDIT_BODY AUDIT_ITERATION
#define AUDIT_BODY_END
#endif

#endif
