#include "server/service/catalog.h"

#include "common/environment.h"
#include "common/fail.h"
#include "common/failure.h"
#include "common/listing.h"
#include "server/dataset/snapshot.h"

namespace stoker::service {
namespace {

constexpr std::size_t kRecentDatasets = 4;

}  // namespace

void Catalog::open(const proto::Dataset& spec, std::uint64_t fingerprint,
                   const Callback& callback) {
  // A digest names one version.
  const auto wanted = is_named_by_digest(spec) ? std::nullopt : std::optional(fingerprint);
  if (const Opened opened = find_version(entries_[spec.SerializeAsString()], wanted)) {
    callback(opened, nullptr);
    return;
  }
  if (is_named_by_digest(spec) || spec.has_mix()) {
    callback(nullptr,
             std::make_exception_ptr(MissingContent("no trainer here has sent the dataset")));
    return;
  }
  await_refresh(spec, [=](const Opened& opened, const Listed&, const std::exception_ptr& error) {
    if (opened && fingerprint != 0 && opened->dataset->fingerprint() != fingerprint) {
      callback(nullptr, std::make_exception_ptr(ChangedDataset(fmt::format(
                            "the dataset {} has changed since it was opened; open it again",
                            opened->dataset->name()))));
    } else {
      callback(opened, error);
    }
  });
}

void Catalog::open(proto::Describe request, const Callback& callback) {
  const auto held = std::make_shared<proto::Describe>(std::move(request));
  const proto::Dataset& spec = held->dataset();
  if (held->has_content()) return assemble(held, callback);
  if (!held->holds_snapshot() ||
      find_version(entries_[spec.SerializeAsString()], held->fingerprint())) {
    return open(spec, held->fingerprint(), callback);
  }
  if (!held->has_snapshot()) {
    return callback(nullptr, std::make_exception_ptr(MissingContent("send the snapshot")));
  }
  const auto restore = [held] {
    return Listed{.dataset = dataset::restore_snapshot(held->dataset(), held->fingerprint(),
                                                       held->snapshot()),
                  .is_own_copy = held->snapshot().is_own_copy(),
                  .snapshot = {held, &held->snapshot()}};
  };
  receive(spec, restore, [callback](const Opened& opened, const std::exception_ptr& error) {
    if (opened) opened->is_restored = true;
    callback(opened, error);
  });
}

void Catalog::assemble(const std::shared_ptr<proto::Describe>& request, const Callback& callback) {
  const proto::Dataset& spec = request->dataset();
  Entry& entry = entries_[spec.SerializeAsString()];
  Callback answer = callback;
  // All the ranks of a node send the same at once.
  if (is_named_by_digest(spec)) {
    if (const Opened opened = find_version(entry, std::nullopt)) return callback(opened, nullptr);
    entry.senders.push_back(callback);
    if (entry.senders.size() > 1) return;
    answer = [&entry](const Opened& opened, const std::exception_ptr& error) {
      for (const Callback& sender : std::exchange(entry.senders, {})) sender(opened, error);
    };
  }
  dataset::PartSource parts;
  for (const proto::Content::Part& part : request->content().parts()) {
    const std::string key = part.stored().dataset().SerializeAsString();
    const Opened opened = find_version(entries_[key], part.stored().fingerprint());
    // Large files may have been written anew without a change of fingerprint.
    if (!opened || opened->dataset->schema().pins_files) continue;
    parts.open_parts[{part.stored().fingerprint(), key}] = opened->dataset;
  }
  entry.progress = std::make_shared<dataset::Progress>();
  const auto make = [this, request, parts, progress = entry.progress] {
    return opener_.open_inline(request->dataset(), std::move(*request->mutable_content()), parts,
                               *progress);
  };
  receive(spec, make, answer);
}

void Catalog::receive(const proto::Dataset& spec, std::function<Listed()> make,
                      const Callback& callback) {
  const auto listed = std::make_shared<Listed>();
  loop_.offload([listed, make = std::move(make)] { *listed = make(); },
                [this, listed, spec, callback](const std::exception_ptr& error) {
                  callback(error ? nullptr : admit(entries_[spec.SerializeAsString()], *listed),
                           error);
                });
}

void Catalog::answer(cluster::Cluster::RequestId asker, const proto::PeerRequest::List& request) {
  await_refresh(request.dataset(),
                [this, asker, request](const Opened&, const Listed& listed, const auto& error) {
                  reply_from_thread(asker, [=] {
                    if (error) std::rethrow_exception(error);
                    return listed.to_reply(request);
                  });
                });
}

void Catalog::scan(cluster::Cluster::RequestId asker, const proto::PeerRequest& request) {
  reply_from_thread(asker, [this, request] { return opener_.scan(request); });
}

void Catalog::reply_from_thread(cluster::Cluster::RequestId asker,
                                std::function<proto::PeerReply()> make) {
  const auto reply = std::make_shared<proto::PeerReply>();
  loop_.offload([reply, make = std::move(make)] { *reply = make(); },
                [this, asker, reply](const std::exception_ptr& error) {
                  if (error) *reply->mutable_failure() = to_failure(error);
                  cluster_.reply(asker, std::move(*reply));
                });
}

void Catalog::await_refresh(const proto::Dataset& spec, Waiter waiter) {
  Entry& entry = entries_[spec.SerializeAsString()];
  entry.spec = spec;
  entry.waiting_for_next.push_back(std::move(waiter));
  if (entry.waiting.empty()) refresh(entry);
}

void Catalog::refresh(Entry& entry) {
  entry.waiting = std::exchange(entry.waiting_for_next, {});
  const auto listed = std::make_shared<Listed>();
  entry.progress = std::make_shared<dataset::Progress>();
  const Opened latest = find_version(entry, std::nullopt);
  loop_.offload(
      [this, listed, spec = entry.spec, known = entry.last_read.lock(), progress = entry.progress,
       fingerprint = latest ? latest->dataset->fingerprint() : 0,
       snapshot = latest ? latest->snapshot : nullptr] {
        try {
          *listed = opener_.open(spec, known, *progress);
          listed->snapshot =
              listed->dataset->fingerprint() == fingerprint
                  ? snapshot
                  : std::make_shared<proto::Snapshot>(dataset::take_snapshot(*listed->dataset));
        } catch (const storage::AccessError& error) {
          throw ConfigError(error.what());
        } catch (const ConfigError& error) {
          if (cluster_.membership().size == 1) throw;
          fail<ConfigError>("on {}: {}", host_name(), error.what());
        }
      },
      [this, &entry, listed](const auto& error) { finish(entry, *listed, error); });
}

void Catalog::finish(Entry& entry, const Listed& listed, const std::exception_ptr& error) {
  const Opened opened = listed.dataset ? admit(entry, listed) : nullptr;
  // `waiting` stays filled meanwhile, so that a waiter which opens again starts no refresh.
  for (const Waiter& waiter : entry.waiting) waiter(opened, listed, error);
  entry.waiting.clear();
  if (!entry.waiting_for_next.empty()) refresh(entry);
}

Catalog::Opened Catalog::admit(Entry& entry, const Listed& listed) {
  const auto& dataset = listed.dataset;
  entry.last_read = dataset;
  Opened opened = find_version(entry, dataset->fingerprint());
  // Large files may have been written anew without a change of fingerprint.
  if (!opened || (dataset->schema().pins_files && opened->dataset != dataset)) {
    opened = std::make_shared<OpenDataset>(OpenDataset{dataset});
    std::erase_if(entry.versions, [](const auto& version) { return version.expired(); });
    entry.versions.emplace_back(opened);
  }
  opened->is_own_copy = listed.is_own_copy;
  if (listed.snapshot && !listed.snapshot->frames().empty()) opened->snapshot = listed.snapshot;
  std::erase_if(recent_, [&](const auto& held) { return held.first == opened; });
  recent_.emplace_back(opened, dataset);
  if (recent_.size() > kRecentDatasets) recent_.pop_front();
  return opened;
}

Catalog::Opened Catalog::find_version(const Entry& entry,
                                      std::optional<std::uint64_t> fingerprint) {
  for (auto version = entry.versions.rbegin(); version != entry.versions.rend(); ++version) {
    Opened opened = version->lock();
    if (opened && (!fingerprint || opened->dataset->fingerprint() == fingerprint)) return opened;
  }
  return nullptr;
}

}  // namespace stoker::service
