#pragma once

#include <functional>
#include <memory>

#include "common/channel.h"
#include "server/service/catalog.h"
#include "server/service/open_stream.h"
#include "server/service/sample_requests.h"

namespace stoker::service {

/// One client's connection. Whatever goes wrong in it is told to that client and ends that session
/// alone. With the session go its stream and all slots. For the event loop only.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Host {
    OpenStream::Shared& streams;
    Catalog& catalog;
    const SampleRequests& samples;
    /// Lets go of the session, though not before the current callback has returned.
    std::function<void(const std::shared_ptr<Session>&)> forget;
    std::function<void()> stop_service;
  };

  Session(const Host& host, Descriptor socket);

  /// `connections` counts this one too. Over the limit, the session ends with an error.
  void start(std::size_t connections);
  stream::Stream* stream() const { return stream_ ? &stream_->stream() : nullptr; }

 private:
  void await_input();
  void handle(proto::ClientMessage& message);
  void greet(const proto::Hello& hello);
  void describe(proto::Describe request);
  /// `description` has what is known before the dataset is.
  void describe_dataset(proto::Describe request, const proto::Description& description);
  /// Reports at intervals, until that question is answered.
  void report_progress(std::shared_ptr<const proto::Dataset> spec, std::uint64_t question);
  void read_range(const proto::ReadRange& request);
  void render(proto::Render request);
  SampleRequests::Answer answer_later();
  void join(const proto::Join& request);
  std::shared_ptr<const stream::SamplePipeline> pipeline_for(const proto::Pipeline& spec) const;
  const OpenDataset& described() const;
  OpenStream& open_stream();

  void send(const proto::DaemonMessage& message, Descriptor attached = {});
  void flush();
  void end(const std::exception_ptr& error = nullptr);

  const Host& host_;
  system::EventLoop::Watch socket_;
  Channel channel_;
  bool greeted_ = false;
  /// A question has been asked and not yet answered.
  bool is_answering_ = false;
  std::uint64_t questions_ = 0;
  bool awaiting_room_ = false;
  bool ended_ = false;
  Catalog::Opened dataset_;
  /// The file that the last ReadRange has named.
  std::shared_ptr<const storage::LargeFile> remote_file_;
  std::optional<OpenStream> stream_;
  SampleRequests::SharedMemory render_memory_;
  std::shared_ptr<void> rendezvous_;
};

}  // namespace stoker::service
