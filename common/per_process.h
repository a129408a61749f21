#pragma once

#include <pthread.h>

namespace stoker {

/// The one object of that type, which is never destroyed. A forked child gets a new one, since a
/// thread that it lacks may have locked or half changed its parent's.
template <class State>
State& per_process() {
  static State* state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new State; });
    return new State;
  }();
  return *state;
}

}  // namespace stoker
