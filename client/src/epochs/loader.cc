#include "stoker/loader.h"

#include "client/src/epochs/native_epoch.h"

namespace stoker {

std::optional<Batch> Loader::Pass::next(StreamHandle stream) {
  auto staged = pass_->next({.stream = stream});
  if (!staged) return std::nullopt;
  return std::move(staged->batch);
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options)
    : engine_(std::make_shared<Engine>(DatasetState::of(dataset), options, Sampling{})) {}

Loader::Pass Loader::pass() { return Pass(std::make_shared<NativeEpoch>(engine_)); }

std::int64_t Loader::size() const { return engine_->size(); }

void Loader::set_epoch(std::int64_t epoch) { engine_->set_epoch(epoch); }

std::string Loader::state_dict() const { return engine_->state(); }

void Loader::load_state_dict(const std::string& json) { engine_->load_state(json); }

Stats Loader::stats() const { return engine_->stats(); }

void Loader::save_pipeline(const std::filesystem::path& path) const {
  engine_->save_pipeline(path);
}

void Loader::close() { engine_->close(); }

}  // namespace stoker
