#include "server/service/opener.h"

#include <algorithm>

#include "common/fail.h"
#include "server/dataset/image_folder.h"
#include "server/dataset/registry.h"
#include "server/dataset/saved_listing.h"
#include "server/service/shared_indexing.h"

namespace stoker::service {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kFanOut = 8;

bool is_ready(const std::future<proto::PeerReply>& reply, Clock::time_point deadline) {
  return reply.wait_until(deadline) == std::future_status::ready;
}

const dataset::Tree* tree_of(const std::shared_ptr<const dataset::Dataset>& dataset) {
  const auto* folder = dynamic_cast<const dataset::ImageFolder*>(dataset.get());
  return folder != nullptr ? &folder->tree() : nullptr;
}

std::string first_difference(const dataset::Tree& own, const dataset::Tree& other) {
  const auto [here, there] = std::ranges::mismatch(own, other, [](const auto& a, const auto& b) {
    return a->name() == b->name() && a->paths() == b->paths();
  });
  if (here == own.end()) return there == other.end() ? "" : (*there)->name();
  return there == other.end() ? (*here)->name() : std::min((*here)->name(), (*there)->name());
}

void check_agreement(const proto::PeerReply& other, std::uint64_t fingerprint,
                     const std::string& where) {
  if (!other.has_listed() || other.listed().fingerprint() == fingerprint) return;
  fail<ConfigError>(
      "this node sees other data than {} in {}; give all nodes the same files, and leave those "
      "unchanged while the job starts",
      other.host(), where);
}

}  // namespace

proto::PeerReply Listed::to_reply(const proto::PeerRequest::List& request) const {
  proto::PeerReply reply;
  reply.set_has_own_copy(is_own_copy);
  proto::PeerReply::Listed& message = *reply.mutable_listed();
  message.set_fingerprint(dataset->fingerprint());
  message.set_root_version(root_version);
  if (const dataset::Tree* tree = tree_of(dataset);
      tree && request.known_fingerprint() != dataset->fingerprint()) {
    for (const auto& scan : *tree) *message.add_classes() = *scan;
  }
  if (request.wants_shards())
    dataset->copy_shard_scans([&](const proto::ShardScan& scan) { *message.add_shards() = scan; });
  return reply;
}

Listed Opener::open(const proto::Dataset& spec,
                    const std::shared_ptr<const dataset::Dataset>& known,
                    dataset::Progress& progress) const {
  if (spec.has_image_folder()) return open_folder(spec, known, progress);
  if (spec.has_python()) return {dataset::python_dataset(spec.python().size())};
  // By then, the leader has saved its index of the shards for this daemon too.
  proto::PeerReply other = spec.has_web_dataset() ? ask_parent(spec, 0) : proto::PeerReply();
  const SharedIndexing indexing(cluster_, cache_, [&] { return ask_parent(spec, 0, true); });
  const auto dataset =
      known && known->is_current()
          ? known
          : dataset::open_dataset(
                spec, {cluster_.rank() == cluster::Cluster::kLeader, progress, &indexing});
  if (!spec.has_web_dataset()) other = ask_parent(spec, 0);
  check_agreement(other, dataset->fingerprint(), dataset->name());
  return {dataset};
}

Listed Opener::open_inline(const proto::Dataset& spec, proto::Content content,
                           dataset::PartSource parts, dataset::Progress& progress) const {
  parts.open = [&](const auto& part) { return open(part, nullptr, progress).dataset; };
  return {dataset::assemble(spec, std::move(content), parts, progress)};
}

Listed Opener::open_folder(const proto::Dataset& spec,
                           const std::shared_ptr<const dataset::Dataset>& known,
                           dataset::Progress& progress) const {
  const std::string& root = spec.image_folder().root();
  dataset::FolderScan scan(root, progress);
  const dataset::Tree earlier = known ? *tree_of(known) : dataset::load_listing(root);
  scan.adopt(earlier);
  // No other daemon's listing could be checked, so waiting for one first would only add up.
  if (storage::status_of(root).version == storage::kNoVersion)
    counters_.folders_listed += scan.scan(scan.missing());

  proto::PeerReply other = ask_parent(spec, dataset::fingerprint_of(earlier));
  dataset::Tree others_tree;
  if (other.has_listed()) {
    others_tree = dataset::to_tree(std::move(*other.mutable_listed()->mutable_classes()));
    scan.adopt(others_tree);
  } else if (cluster_.rank() == cluster::Cluster::kLeader) {
    scan_together(root, scan);
  }
  counters_.folders_listed += scan.scan(scan.missing());

  const dataset::Tree& tree = scan.tree();
  const bool is_known = known && tree == earlier;
  Listed listed{is_known ? known : std::make_shared<dataset::ImageFolder>(root, tree)};
  if (other.listed().fingerprint() != listed.dataset->fingerprint()) {
    check_agreement(
        other, listed.dataset->fingerprint(),
        root + "/" + first_difference(tree, others_tree.empty() ? earlier : others_tree));
  }
  listed.root_version = storage::status_of(root).version;
  const storage::Version others_version = other.listed().root_version();
  listed.is_own_copy = other.has_own_copy() || (listed.root_version != others_version &&
                                                listed.root_version != storage::kNoVersion &&
                                                others_version != storage::kNoVersion);
  if (cluster_.rank() == cluster::Cluster::kLeader && tree != earlier)
    dataset::save_listing(root, tree);
  return listed;
}

void Opener::scan_together(const std::string& root, dataset::FolderScan& scan) const {
  const std::vector<std::string> missing = scan.missing();
  const std::size_t daemons = std::min<std::size_t>(cluster_.size(), missing.size());
  // Where folders have no versions, another daemon's work could not be checked.
  if (daemons < 2 ||
      storage::status_of(root + "/" + missing.front()).version == storage::kNoVersion)
    return;
  std::vector<std::vector<std::string>> shares(daemons);
  for (std::size_t i = 0; i < missing.size(); ++i) shares[i % daemons].push_back(missing[i]);

  const auto began = Clock::now();
  std::vector<std::future<proto::PeerReply>> replies;
  for (int peer = 1; peer < std::ssize(shares); ++peer) {
    proto::PeerRequest request;
    request.mutable_scan()->set_root(root);
    request.mutable_scan()->mutable_classes()->Add(shares[peer].begin(), shares[peer].end());
    replies.push_back(cluster_.ask_from_thread(peer, std::move(request)));
  }
  counters_.folders_listed += scan.scan(shares[cluster::Cluster::kLeader]);
  const auto deadline = Clock::now() + (Clock::now() - began) + 2s;
  for (auto& reply : replies) {
    if (!is_ready(reply, deadline)) continue;
    scan.adopt(dataset::to_tree(std::move(*reply.get().mutable_listed()->mutable_classes())));
  }
}

proto::PeerReply Opener::scan(const proto::PeerRequest& request) const {
  if (request.has_scan_shard()) return SharedIndexing::answer(request.scan_shard(), cache_);
  const proto::PeerRequest::Scan& share = request.scan();
  proto::PeerReply reply;
  dataset::Progress progress;
  for (const auto& scan : dataset::scan_classes(
           share.root(), {share.classes().begin(), share.classes().end()}, progress)) {
    counters_.folders_listed += scan->folders_size();
    *reply.mutable_listed()->add_classes() = *scan;
  }
  return reply;
}

proto::PeerReply Opener::ask_parent(const proto::Dataset& spec, std::uint64_t known_fingerprint,
                                    bool wants_shards) const {
  if (cluster_.rank() == cluster::Cluster::kLeader) return {};
  const int peer = (cluster_.rank() - 1) / kFanOut;
  proto::PeerRequest request;
  *request.mutable_list()->mutable_dataset() = spec;
  request.mutable_list()->set_known_fingerprint(known_fingerprint);
  request.mutable_list()->set_wants_shards(wants_shards);
  return ask_while_alive(cluster_, peer, std::move(request));
}

}  // namespace stoker::service
