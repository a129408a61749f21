#pragma once

// A daemon with a lifeline ends when its standard input closes. If anything arrives there, it ends
// without waiting for the other daemons. It writes these signs to its standard output, each on a
// line. Slurm's plugins may write there too, but hardly these.

namespace stoker {

/// Comes before the sign of listening, from one of several daemons that runs without MPI.
inline constexpr char kCutOffSign = '\5';
inline constexpr char kListeningSign = '\6';
inline constexpr char kSignalledSign = '\7';

}  // namespace stoker
