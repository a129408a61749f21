#include "server/service/lender.h"

#include "common/failure.h"
#include "server/system/crash_note.h"

namespace stoker {

void Lender::answer(Cluster::Asker asker, const proto::PeerRequest::Borrow& request) {
  catalog_.open(
      request.dataset(), request.fingerprint(),
      [=, this](const Catalog::Store& store, const std::exception_ptr& error) {
        if (store) {
          lend(asker, store, request);
          return;
        }
        proto::PeerReply reply;
        *reply.mutable_failure() = to_failure(error);
        try {
          std::rethrow_exception(error);
        } catch (const std::exception& caught) {
          reply.set_has_other_version(dynamic_cast<const ChangedDataset*>(&caught) != nullptr);
        }
        workshop_.cluster.reply(asker, std::move(reply));
      });
}

void Lender::lend(Cluster::Asker asker, const Catalog::Store& store,
                  const proto::PeerRequest::Borrow& request) {
  const auto asked = Patience::Clock::now();
  Stock& stock = stocks_[store.get()];
  stock.last_use = asked;
  if (!stock.source) {
    stock.source =
        std::make_shared<SampleSource>(store, workshop_.cache, SampleSource::Decoding(),
                                       SampleSource::Keeping{.indexes = true, .files = true});
  }

  const auto loads = std::make_shared<std::vector<Loaded>>(request.samples_size());
  // By all its readers together, which can only overstate storage's part.
  const auto blocked = std::make_shared<std::atomic<Effort::Clock::rep>>();
  const auto send = [this, asker, asked, loads, blocked, has_own_copy = store->is_own_copy.load()] {
    proto::PeerReply reply;
    reply.set_has_own_copy(has_own_copy);
    std::vector<Attachment> files;
    for (Loaded& loaded : *loads) {
      workshop_.counters.bytes_lent += std::ssize(loaded.bytes) + std::ssize(loaded.index_marks);
      auto& lent = *reply.mutable_lent()->add_samples();
      lent.set_is_attached(loaded.file != nullptr);
      lent.set_stamp(loaded.version);
      lent.mutable_index()->set_digest(loaded.index_digest);
      lent.mutable_index()->set_marks(std::move(loaded.index_marks));
      if (loaded.file) files.push_back({std::move(loaded.file), loaded.bytes});
    }
    const auto now = Patience::Clock::now();
    const std::chrono::duration<double> held_up =
        std::min(now - asked, Effort::Clock::duration(*blocked));
    reply.mutable_lent()->set_storage_seconds(held_up.count());
    workshop_.patience.note_own_answer(asked, now);
    workshop_.cluster.reply(asker, std::move(reply), std::move(files));
  };
  workshop_.read_ahead.run_all(
      request.samples_size() + 1,
      [loads, blocked, request, source = stock.source](int step) {
        if (step > 0) {
          const std::int64_t sample = request.samples(step - 1);
          const CrashNote note(source->dataset().path(sample));
          const auto waited_before = thread_effort.storage_wait;
          (*loads)[step - 1] = source->lend(sample, request.with_files());
          *blocked += (thread_effort.storage_wait - waited_before).count();
          return;
        }
        for (const proto::SeekIndex& index : request.learnt()) {
          source->keep_index(index.sample(), index.digest(), bytes_of(index.marks()));
        }
      },
      [&loop = workshop_.loop, send] { loop.post(send); }, store->dataset());
}

void Lender::tidy() {
  const auto limit = Patience::Clock::now() - std::chrono::minutes(10);
  std::erase_if(stocks_, [&](const auto& stock) { return stock.second.last_use < limit; });
}

}  // namespace stoker
