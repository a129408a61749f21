#include "server/cluster/peer_timeouts.h"

#include <algorithm>

namespace stoker::cluster {

PeerTimeouts::Clock::duration PeerTimeouts::Peer::allowance_at(Time now) const {
  return std::min<Clock::duration>(allowance + (now - charged_until) / kRefillDivisor, kAllowance);
}

PeerTimeouts::Clock::duration PeerTimeouts::usual_wait(Time now) const {
  const auto faded = own_answer_ - (now - own_answer_at_) / 4;
  return kPrompt + 2 * std::max(faded, Clock::duration());
}

void PeerTimeouts::note_own_answer(Time asked, Time now) {
  const std::lock_guard lock(mutex_);
  if (kPrompt + 2 * (now - asked) < usual_wait(now)) return;
  own_answer_ = std::min<Clock::duration>(now - asked, kLongestUsualAnswer);
  own_answer_at_ = now;
}

bool PeerTimeouts::note_question(int peer, Time now) {
  const std::lock_guard lock(mutex_);
  std::multiset<Time>& unanswered = peers_[peer].unanswered;
  if (!unanswered.empty() && now - *unanswered.begin() >= usual_wait(now) + kAllowance)
    return false;
  unanswered.insert(now);
  return true;
}

PeerTimeouts::Time PeerTimeouts::last_answer(int peer) {
  const std::lock_guard lock(mutex_);
  return peers_[peer].last_answer;
}

void PeerTimeouts::note_answer(int peer, Time asked, Time now) {
  const std::lock_guard lock(mutex_);
  peers_[peer].last_answer = now;
  peers_[peer].unanswered.extract(asked);
}

PeerTimeouts::Time PeerTimeouts::deadline(int peer, Time asked, Time now) {
  const std::lock_guard lock(mutex_);
  return asked + usual_wait(now) + peers_[peer].allowance_at(now);
}

void PeerTimeouts::note_wait(int peer, Time asked, Time began, Time now) {
  const std::lock_guard lock(mutex_);
  Peer& lender = peers_[peer];
  const Time from = std::max({began, asked + usual_wait(now), lender.charged_until});
  if (now <= from) return;
  lender.allowance = std::max(lender.allowance_at(from) - (now - from), Clock::duration());
  lender.charged_until = now;
}

}  // namespace stoker::cluster
