#include "server/service/session.h"

#include <spdlog/spdlog.h>

#include "common/fail.h"
#include "common/failure.h"
#include "common/listing.h"
#include "common/location.h"
#include "common/mounts.h"
#include "common/versions.h"
#include "server/dataset/inline_dataset.h"
#include "server/dataset/opening.h"

namespace stoker::service {
namespace {

/// Small, so that what is not a Stoker client is refused at once.
constexpr std::size_t kMaxHelloBytes = 1024;
/// Above the most that a client which reads its socket can have unread.
constexpr std::size_t kMaxUnsentFrames = 4096;
constexpr std::size_t kMaxConnections = 4096;

}  // namespace

Session::Session(const Host& host, Descriptor socket)
    : host_(host), socket_(host.streams.loop, std::move(socket)), channel_(socket_.fd()) {}

void Session::start(std::size_t connections) {
  if (connections <= kMaxConnections) return await_input();
  end(std::make_exception_ptr(ServiceError(
      fmt::format("the daemon is at its limit of {} connections; close loaders that are done",
                  kMaxConnections))));
}

void Session::await_input() {
  socket_.when_readable([this] {
    try {
      const bool connected = channel_.fill();
      proto::ClientMessage message;
      while (!ended_ && channel_.take(message, greeted_ ? kMaxFrameBytes : kMaxHelloBytes)) {
        handle(message);
      }
      connected && !ended_ ? await_input() : end();
    } catch (...) {
      end(std::current_exception());
    }
  });
}

void Session::handle(proto::ClientMessage& message) {
  if (message.has_hello() == greeted_) {
    throw ServiceError("malformed frame: a conversation has one Hello, at its start");
  }
  // Each may cost a thread or a listing, so a flood of them would harm other clients.
  const bool is_question = message.has_describe() || message.has_fetch() || message.has_inspect() ||
                           message.has_render() || message.has_read_range();
  if (is_question && std::exchange(is_answering_, true)) {
    throw ServiceError("malformed frame: the last question has not been answered yet");
  }
  if (is_question) ++questions_;
  proto::DaemonMessage reply;
  switch (message.kind_case()) {
    case proto::ClientMessage::kHello:
      greet(message.hello());
      break;
    case proto::ClientMessage::kDescribe:
      describe(std::move(*message.mutable_describe()));
      break;
    case proto::ClientMessage::kReadRange:
      read_range(message.read_range());
      break;
    case proto::ClientMessage::kOpen:
      if (stream_) throw ServiceError("malformed frame: the connection has a stream already");
      stream_.emplace(
          host_.streams, message.open(), described(),
          stream::Stream::Callbacks{
              [this](const auto& ready, Descriptor ring) { send(ready, std::move(ring)); },
              [this](const std::exception_ptr& error) { end(error); }});
      reply.mutable_opened();
      send(reply);
      break;
    case proto::ClientMessage::kSeek:
      open_stream().seek(message.seek());
      break;
    case proto::ClientMessage::kSubmit: {
      const bool has_memory = message.submit().attached_bytes() > 0;
      const Descriptor attached = has_memory ? channel_.take_descriptor() : Descriptor();
      open_stream().submit(std::move(*message.mutable_submit()), attached);
      break;
    }
    case proto::ClientMessage::kRender:
      render(std::move(*message.mutable_render()));
      break;
    case proto::ClientMessage::kPark:
      open_stream().stream().park(message.park().keep_ring());
      break;
    case proto::ClientMessage::kRelease:
      open_stream().stream().release(message.release());
      break;
    case proto::ClientMessage::kFetch:
      host_.samples.fetch(pipeline_for(message.fetch().pipeline()), message.fetch().sample(),
                          answer_later());
      break;
    case proto::ClientMessage::kInspect:
      host_.samples.inspect(pipeline_for(message.inspect().pipeline()), message.inspect().first(),
                            message.inspect().count(), answer_later());
      break;
    case proto::ClientMessage::kUsage:
      open_stream().stream().note_usage(message.usage());
      break;
    case proto::ClientMessage::kJoin:
      join(message.join());
      break;
    case proto::ClientMessage::kStop:
      host_.stop_service();
      break;
    case proto::ClientMessage::KIND_NOT_SET:
      throw ServiceError("malformed frame: it holds no request that this daemon knows");
  }
}

void Session::greet(const proto::Hello& hello) {
  if (hello.version() != kProtocolVersion) {
    fail<ServiceError>(
        "the client speaks protocol version {}, and this daemon version {}; use the stokerd that "
        "came with the client",
        hello.version(), kProtocolVersion);
  }
  greeted_ = true;
  const cluster::Membership& membership = host_.streams.cluster.membership();
  proto::DaemonMessage reply;
  proto::Welcome& welcome = *reply.mutable_welcome();
  welcome.set_version(kProtocolVersion);
  welcome.set_rank(membership.rank);
  welcome.set_size(membership.size);
  welcome.set_host_rank(membership.host_rank);
  welcome.set_host_size(membership.host_size);
  welcome.set_is_cut_off(host_.streams.cluster.is_cut_off());
  welcome.set_threads(host_.streams.workers.threads());
  welcome.set_has_other_mounts(hello.mounts() != 0 && hello.mounts() != own_mounts());
  send(reply);
}

void Session::describe(proto::Describe request) {
  if (request.sightings().empty()) return describe_dataset(std::move(request), {});
  const auto held = std::make_shared<proto::Describe>(std::move(request));
  const auto description = std::make_shared<proto::Description>();
  host_.streams.loop.offload(
      [held, description] { check_paths(*held, *description); },
      [held, description, weak = weak_from_this()](const std::exception_ptr& error) {
        const auto self = weak.lock();
        if (self) error ? self->end(error) : self->describe_dataset(std::move(*held), *description);
      });
}

void Session::describe_dataset(proto::Describe request, const proto::Description& description) {
  const auto take = [weak = weak_from_this(), description, with_samples = request.with_samples(),
                     with_snapshot = request.wants_snapshot()](const Catalog::Opened& opened,
                                                               const std::exception_ptr& error) {
    const auto self = weak.lock();
    if (!self) return;
    proto::DaemonMessage reply;
    proto::Description& answer = *reply.mutable_description() = description;
    try {
      if (error) std::rethrow_exception(error);
      self->dataset_ = opened;
      answer.set_size(opened->dataset->size());
      answer.set_fingerprint(opened->dataset->fingerprint());
      opened->dataset->describe(with_samples, answer);
      if (with_snapshot && opened->snapshot) {
        *answer.mutable_snapshot() = *opened->snapshot;
        answer.mutable_snapshot()->set_is_own_copy(opened->is_own_copy);
      }
    } catch (const MissingContent&) {
      answer.set_wants_content(true);
    } catch (const ConfigError& caught) {
      // To a daemon outside a container, a mount point within it is an empty folder.
      const std::string cause =
          description.warnings().empty() ? "" : "; " + description.warnings(0);
      return self->end(std::make_exception_ptr(ConfigError(caught.what() + cause)));
    } catch (...) {
      return self->end(std::current_exception());
    }
    self->send(reply);
  };
  if (request.wants_progress())
    report_progress(std::make_shared<proto::Dataset>(request.dataset()), questions_);
  host_.catalog.open(std::move(request), take);
}

void Session::report_progress(std::shared_ptr<const proto::Dataset> spec, std::uint64_t question) {
  host_.streams.loop.after(
      kListingReportInterval, [weak = weak_from_this(), spec = std::move(spec), question] {
        const auto self = weak.lock();
        if (!self || self->ended_ || !self->is_answering_ || self->questions_ != question) return;
        const auto progress = self->host_.catalog.progress_of(*spec);
        proto::DaemonMessage message;
        message.mutable_progress()->set_samples(progress->samples);
        message.mutable_progress()->set_is_remote(progress->is_remote);
        if (const auto total = static_cast<double>(progress->total); total > 0) {
          message.mutable_progress()->set_part_done(static_cast<double>(progress->done) / total);
        }
        if (self->channel_.unsent_frames() == 0) self->send(message);
        self->report_progress(spec, question);
      });
}

void Session::read_range(const proto::ReadRange& request) {
  constexpr std::int64_t kMaxRangeBytes = 64 << 20;
  if (!is_url(request.url()) || request.offset_bytes() < 0 || request.size_bytes() < 0 ||
      request.size_bytes() > kMaxRangeBytes) {
    fail<ConfigError>("a range is of a URL, and has from 0 to {} bytes", kMaxRangeBytes);
  }
  check_url(request.url());
  const auto file = std::make_shared<decltype(remote_file_)>(remote_file_);
  const auto reply = std::make_shared<proto::DaemonMessage>();
  const auto read = [request, file, reply] {
    if (!*file || (*file)->path() != request.url())
      *file = std::make_shared<storage::LargeFile>(request.url());
    proto::FileRange& range = *reply->mutable_file_range();
    range.set_content((*file)->read(request.offset_bytes(), request.size_bytes()));
    range.set_file_bytes((*file)->size_bytes());
  };
  host_.streams.loop.offload(
      [url = request.url(), read] { dataset::opening(url, read); },
      [file, reply, weak = weak_from_this()](const std::exception_ptr& error) {
        const auto self = weak.lock();
        if (!self) return;
        self->remote_file_ = *file;
        error ? self->end(error) : self->send(*reply);
      });
}

void Session::render(proto::Render request) {
  const std::string group = dataset_ ? dataset_->dataset->name() : dataset::kPythonDatasetName;
  if (!request.has_collated())
    return host_.samples.render(std::move(request), group, answer_later());
  const auto answer = [weak = weak_from_this()](proto::DaemonMessage& reply,
                                                const SampleRequests::SharedMemory& memory) {
    const auto self = weak.lock();
    if (!self) return;
    if (memory == std::exchange(self->render_memory_, memory)) return self->send(reply);
    try {
      reply.mutable_fetched()->set_shared_bytes(memory->ring->size_bytes());
      self->send(reply, memory->ring->share());
    } catch (...) {
      self->end(std::current_exception());
    }
  };
  host_.samples.render_collated(std::move(request), group, render_memory_, answer);
}

SampleRequests::Answer Session::answer_later() {
  return [weak = weak_from_this()](const proto::DaemonMessage& reply) {
    if (const auto self = weak.lock()) self->send(reply);
  };
}

void Session::join(const proto::Join& request) {
  if (host_.streams.cluster.is_cut_off()) {
    throw ConfigError(
        "ranks cannot meet, since the daemons run without MPI; launch them with `srun --mpi=pmix`");
  }
  proto::PeerRequest question;
  *question.mutable_join() = request;
  rendezvous_ = host_.streams.cluster.ask_revocably(cluster::Cluster::kLeader, question,
                                                    [this](auto& answer, auto&) {
                                                      proto::DaemonMessage reply;
                                                      if (answer.has_failure()) {
                                                        *reply.mutable_failure() = answer.failure();
                                                      } else {
                                                        *reply.mutable_joined() = answer.joined();
                                                      }
                                                      send(reply);
                                                    });
}

std::shared_ptr<const stream::SamplePipeline> Session::pipeline_for(
    const proto::Pipeline& spec) const {
  return std::make_shared<stream::SamplePipeline>(spec, described().dataset, host_.streams.cache,
                                                  host_.streams.cluster.rank(),
                                                  host_.streams.cluster.size());
}

const OpenDataset& Session::described() const {
  if (!dataset_) throw ServiceError("malformed frame: no dataset has been described");
  return *dataset_;
}

OpenStream& Session::open_stream() {
  if (!stream_) throw ServiceError("malformed frame: no stream has been opened");
  return *stream_;
}

void Session::send(const proto::DaemonMessage& message, Descriptor attached) {
  if (ended_) return;
  if (!message.has_ready() && !message.has_opened() && !message.has_progress())
    is_answering_ = false;
  try {
    if (channel_.unsent_frames() > kMaxUnsentFrames) {
      throw ServiceError("the client does not read its replies");
    }
    channel_.queue(message, std::move(attached));
    if (!awaiting_room_) flush();
  } catch (...) {
    end(std::current_exception());
  }
}

void Session::flush() {
  if (!channel_.flush()) end();
  awaiting_room_ = !ended_ && channel_.unsent_frames() > 0;
  if (awaiting_room_) socket_.when_writable([this] { flush(); });
}

void Session::end(const std::exception_ptr& error) {
  if (std::exchange(ended_, true)) return;
  if (error) {
    proto::DaemonMessage message;
    *message.mutable_failure() = to_failure(error);
    spdlog::info("refused a client: {}", message.failure().message());
    channel_.queue(message);
    channel_.flush();
  }
  host_.forget(shared_from_this());
}

}  // namespace stoker::service
