#include "server/service/catalog.h"

#include "common/environment.h"
#include "common/fail.h"
#include "common/failure.h"
#include "server/dataset/snapshot.h"

namespace stoker {
namespace {

constexpr std::size_t kRecentDatasets = 4;

}  // namespace

void Catalog::open(const proto::Dataset& spec, std::uint64_t fingerprint,
                   const Callback& callback) {
  // A given dataset has one version, which its digest names.
  const auto wanted = spec.has_given() ? std::nullopt : std::optional(fingerprint);
  if (const Store store = find_version(entries_[spec.SerializeAsString()], wanted)) {
    callback(store, nullptr);
    return;
  }
  if (spec.has_given()) {
    callback(nullptr,
             std::make_exception_ptr(MissingContent("no trainer here has sent the dataset")));
    return;
  }
  await_refresh(spec, [=](const Store& store, const Opened&, const std::exception_ptr& error) {
    if (store && fingerprint != 0 && store->dataset().fingerprint() != fingerprint) {
      callback(nullptr, std::make_exception_ptr(ChangedDataset(fmt::format(
                            "the dataset {} has changed since it was opened; open it again",
                            store->dataset().name()))));
    } else {
      callback(store, error);
    }
  });
}

void Catalog::open(proto::Describe request, const Callback& callback) {
  const auto held = std::make_shared<proto::Describe>(std::move(request));
  const proto::Dataset& spec = held->dataset();
  if (held->has_content()) {
    const auto assemble = [this, held] {
      return opener_.open_given(held->dataset().given().name(),
                                std::move(*held->mutable_content()));
    };
    return receive(spec, assemble, callback);
  }
  if (!held->holds_snapshot() ||
      find_version(entries_[spec.SerializeAsString()], held->fingerprint())) {
    return open(spec, held->fingerprint(), callback);
  }
  if (!held->has_snapshot()) {
    return callback(nullptr, std::make_exception_ptr(MissingContent("send the snapshot")));
  }
  const auto restore = [held] {
    return Opened{
        .dataset = restore_snapshot(held->dataset(), held->fingerprint(), held->snapshot()),
        .is_own_copy = held->snapshot().is_own_copy(),
        .snapshot = {held, &held->snapshot()}};
  };
  receive(spec, restore, [callback](const Store& store, const std::exception_ptr& error) {
    if (store) store->is_restored = true;
    callback(store, error);
  });
}

void Catalog::receive(const proto::Dataset& spec, std::function<Opened()> make,
                      const Callback& callback) {
  const auto opened = std::make_shared<Opened>();
  loop_.offload([opened, make = std::move(make)] { *opened = make(); },
                [this, opened, spec, callback](const std::exception_ptr& error) {
                  callback(error ? nullptr : admit(entries_[spec.SerializeAsString()], *opened),
                           error);
                });
}

void Catalog::answer(Cluster::Asker asker, const proto::PeerRequest::List& request) {
  await_refresh(request.dataset(), [this, asker, known = request.known_fingerprint()](
                                       const Store&, const Opened& opened, const auto& error) {
    reply_from_thread(asker, [=] {
      if (error) std::rethrow_exception(error);
      return opened.to_reply(known);
    });
  });
}

void Catalog::answer(Cluster::Asker asker, const proto::PeerRequest::Scan& request) {
  reply_from_thread(asker, [this, request] { return opener_.scan(request); });
}

void Catalog::reply_from_thread(Cluster::Asker asker, std::function<proto::PeerReply()> make) {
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
  const auto opened = std::make_shared<Opened>();
  const Store latest = find_version(entry, std::nullopt);
  loop_.offload(
      [this, opened, spec = entry.spec, known = entry.last_read.lock(),
       fingerprint = latest ? latest->dataset().fingerprint() : 0,
       snapshot = latest ? latest->snapshot : nullptr] {
        try {
          *opened = opener_.open(spec, known);
          opened->snapshot =
              opened->dataset->fingerprint() == fingerprint
                  ? snapshot
                  : std::make_shared<proto::Snapshot>(take_snapshot(*opened->dataset));
        } catch (const ConfigError& error) {
          if (cluster_.membership().size == 1) throw;
          fail<ConfigError>("on {}: {}", host_name(), error.what());
        }
      },
      [this, &entry, opened](const auto& error) { finish(entry, *opened, error); });
}

void Catalog::finish(Entry& entry, const Opened& opened, const std::exception_ptr& error) {
  const Store store = opened.dataset ? admit(entry, opened) : nullptr;
  // `waiting` stays filled meanwhile, so that a waiter which opens again starts no refresh.
  for (const Waiter& waiter : entry.waiting) waiter(store, opened, error);
  entry.waiting.clear();
  if (!entry.waiting_for_next.empty()) refresh(entry);
}

Catalog::Store Catalog::admit(Entry& entry, const Opened& opened) {
  const auto& dataset = opened.dataset;
  entry.last_read = dataset;
  Store store = find_version(entry, dataset->fingerprint());
  // Large files may have been written anew without a change of fingerprint.
  if (!store || (dataset->schema().pins_files && &store->dataset() != dataset.get())) {
    store = std::make_shared<SampleStore>(dataset);
    std::erase_if(entry.versions, [](const auto& version) { return version.expired(); });
    entry.versions.emplace_back(store);
  }
  store->is_own_copy = opened.is_own_copy;
  if (opened.snapshot && !opened.snapshot->frames().empty()) store->snapshot = opened.snapshot;
  std::erase_if(recent_, [&](const auto& held) { return held.first == store; });
  recent_.emplace_back(store, dataset);
  if (recent_.size() > kRecentDatasets) recent_.pop_front();
  return store;
}

Catalog::Store Catalog::find_version(const Entry& entry, std::optional<std::uint64_t> fingerprint) {
  for (auto version = entry.versions.rbegin(); version != entry.versions.rend(); ++version) {
    Store store = version->lock();
    if (store && (!fingerprint || store->dataset().fingerprint() == fingerprint)) return store;
  }
  return nullptr;
}

}  // namespace stoker
