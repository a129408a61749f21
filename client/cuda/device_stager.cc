// A batch is copied from its slot to an inbox on the GPU, and finished from there into the arrays
// that the trainer gets. Each next() offers the arrays for the batch after it, so both steps run
// while the trainer computes. Four waits order the three streams:
//
//   copy stream      waits until the inbox's last batch has been finished
//   finish stream    waits for the copy, and for the trainer's earlier work on the offered memory
//   trainer's stream waits for the finish
//
// The stream's thread queues copies; either thread may queue a finish. A slot is held until its
// copy's event is seen complete. Events are polled: a callback would never run after a GPU error.

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <thread>

#include "client/cuda/block_pool.h"
#include "client/cuda/finish_kernel.h"
#include "client/cuda/range.h"
#include "client/cuda/runtime.h"
#include "client/src/connection/host_program.h"
#include "client/src/staging/host_memory.h"
#include "common/fail.h"

namespace stoker {
namespace {

using namespace std::chrono_literals;

struct Inbox;

struct Transfer {
  std::shared_ptr<Lease> lease;
  std::vector<ArrayLayout> arrays;
  /// The arrays as the trainer gets them.
  std::vector<ArrayLayout> results;
  /// Both are set once the copy is queued.
  Inbox* inbox = nullptr;
  std::optional<Event> copied;
};

/// GPU memory that a slot is copied to.
struct Inbox {
  std::shared_ptr<void> memory;
  std::size_t size_bytes = 0;
  /// Until its finish is queued.
  std::weak_ptr<Transfer> holder;
  std::optional<Event> read;
};

struct Copy {
  std::shared_ptr<Lease> lease;
  Event began;
  Event ended;
  std::size_t size_bytes;
};

/// The output arrays for the next batch, allocated before the trainer asks for it.
struct Offer {
  std::vector<ArrayLayout> layouts;
  std::vector<std::shared_ptr<void>> memory;
  std::optional<Event> allocated;
  /// If the batch that was finished into it is withdrawn, the next one simply overwrites it.
  std::weak_ptr<Transfer> content;
  std::optional<Event> finished;

  bool suits(const Transfer& transfer) const {
    return std::ranges::equal(layouts, transfer.results, [](const auto& one, const auto& other) {
      return one.shape == other.shape && one.dtype == other.dtype &&
             one.channels_last == other.channels_last;
    });
  }
};

class DeviceStager final : public Stager {
 public:
  DeviceStager(Setup setup, int gpu)
      : setup_(std::move(setup)),
        gpu_(gpu),
        copy_stream_(make_stream(gpu)),
        finish_stream_(make_stream(gpu)),
        pool_(std::make_shared<BlockPool>(
            [gpu](std::size_t size_bytes) { return allocate_on_gpu(gpu, size_bytes); },
            setup_.timeout)) {}
  ~DeviceStager() override {
    for (Inbox& inbox : inboxes_) outgrown_.push_back(std::move(inbox.memory));
    for (auto& memory : outgrown_) Fence::dispose(std::move(memory));
    offer_.reset();
    pool_->close();
  }

  /// False if the GPU hangs, and may yet touch what this object owns.
  bool drain(Fence::Deadline deadline) const {
    const GpuScope scope(gpu_);
    try {
      while (!is_idle(copy_stream_.get()) || !is_idle(finish_stream_.get())) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(200us);
      }
    } catch (const ServiceError&) {
      // A GPU that has failed runs nothing more.
      return true;
    }
    return true;
  }

  void admit(MappedRing& ring) override {
    const Range range("stoker: pin ring");
    pin_ring(gpu_, ring, *setup_.report);
    slot_bytes_ = ring.mapping->size_bytes() / setup_.slots;
  }

  void receive(Delivery& delivery) override {
    const auto transfer = std::make_shared<Transfer>(
        Transfer{std::move(delivery.lease), delivery.arrays, delivery.arrays});
    for (ArrayLayout& result : transfer->results) {
      if (result.is_narrowed) result.dtype = DType::kInt64;
      result.dtype = result.table_dtype.value_or(result.dtype);
      if (!result.unfinished) continue;
      result.dtype = static_cast<DType>(setup_.finish.dtype());
      result.channels_last = setup_.finish.channels_last();
    }
    delivery.transfer = transfer;
    const std::lock_guard lock(mutex_);
    unfinished_.push_back(transfer);
  }

  bool pump() override {
    const GpuScope scope(gpu_);
    while (!copies_.empty() && copies_.front().ended.is_complete()) {
      const Copy& copy = copies_.front();
      setup_.report->add_copy(copy.size_bytes, copy.ended.seconds_since(copy.began));
      copies_.pop_front();
    }
    do {
      finish_ahead();
    } while (copy_next());
    return !copies_.empty();
  }

  void abandon(const std::exception_ptr& cause) override {
    const std::lock_guard lock(mutex_);
    error_ = cause;
    copy_queued_.notify_all();
  }

  void recycle() override { Fence::begin(); }

  bool is_gpu_busy(const Consumer& consumer) const override {
    if (!consumer.stream) return Fence::is_under_way();
    const GpuScope scope(gpu_);
    return !is_idle(static_cast<cudaStream_t>(*consumer.stream));
  }

  StagedBatch hand_over(Delivery& delivery, const Consumer& consumer,
                        std::optional<int> next_rows) override {
    const Range range("stoker: hand over");
    const auto transfer = std::static_pointer_cast<Transfer>(delivery.transfer);
    await_copy_queued(*transfer);
    const GpuScope scope(gpu_);
    if (!offer_ || !offer_->suits(*transfer)) {
      await_offer_unused();
      exchange_offer(make_offer(transfer->results, consumer));
    }
    {
      const std::lock_guard lock(mutex_);
      if (offer_->content.lock() != transfer) finish(transfer);
    }
    std::vector<ArrayLayout> expected = transfer->results;
    for (ArrayLayout& layout : expected) layout.shape[0] = next_rows.value_or(layout.shape[0]);
    const auto filled = exchange_offer(make_offer(std::move(expected), consumer));

    const Event finished = filled->finished.value();
    if (consumer.stream) finished.order_before(static_cast<cudaStream_t>(*consumer.stream));
    StagedBatch staged{.batch = {.device = gpu_, .stream = consumer.stream.value_or(nullptr)},
                       .order_before = [finished, gpu = gpu_](StreamHandle stream) {
                         const GpuScope inner(gpu);
                         finished.order_before(static_cast<cudaStream_t>(stream));
                       }};
    for (std::size_t i = 0; i < filled->layouts.size(); ++i) {
      // Nobody may ever wait for a batch without a stream, so its memory needs the fence.
      BlockPool::move_to(filled->memory[i], consumer.stream);
      staged.batch.arrays.push_back(make_array(filled->layouts[i], std::move(filled->memory[i])));
    }
    return staged;
  }

 private:
  bool copy_next() {
    std::unique_lock lock(mutex_);
    auto* const inbox =
        std::ranges::find_if(inboxes_, [](auto& box) { return box.holder.expired(); });
    std::shared_ptr<Transfer> transfer;
    for (const auto& queued : unfinished_) {
      if (auto candidate = queued.lock(); candidate && !candidate->copied) {
        transfer = std::move(candidate);
        break;
      }
    }
    if (!transfer || inbox == inboxes_.end()) return false;
    inbox->holder = transfer;
    // Without pinning, the copy blocks.
    lock.unlock();

    const Range range("stoker: copy");
    const std::size_t size_bytes = extent_bytes(transfer->arrays);
    if (inbox->size_bytes < size_bytes) {
      // Freeing would synchronise the GPU.
      outgrown_.push_back(inbox->memory);
      inbox->memory = allocate_on_gpu(gpu_, std::max(slot_bytes_, size_bytes));
      inbox->size_bytes = std::max(slot_bytes_, size_bytes);
    }
    cudaStream_t stream = copy_stream_.get();
    if (inbox->read) inbox->read->order_before(stream);
    const Event began(gpu_, stream, true);
    check_cuda(cudaMemcpyAsync(inbox->memory.get(), transfer->lease->data(), size_bytes,
                               cudaMemcpyHostToDevice, stream),
               "copy a batch to the GPU");
    const Event ended(gpu_, stream, true);
    copies_.push_back({std::move(transfer->lease), began, ended, size_bytes});

    lock.lock();
    transfer->inbox = inbox;
    transfer->copied = ended;
    copy_queued_.notify_all();
    return true;
  }

  void finish_ahead() {
    const std::lock_guard lock(mutex_);
    std::erase_if(unfinished_, [](const auto& transfer) { return transfer.expired(); });
    const auto next = unfinished_.empty() ? nullptr : unfinished_.front().lock();
    if (next && next->copied && offer_ && offer_->content.expired() && offer_->suits(*next)) {
      finish(next);
    }
  }

  /// Needs mutex_, an offer that suits, and the transfer's copy queued.
  void finish(const std::shared_ptr<Transfer>& transfer) {
    const Range range("stoker: finish");
    cudaStream_t stream = finish_stream_.get();
    if (transfer->copied) transfer->copied->order_before(stream);
    if (offer_->allocated) offer_->allocated->order_before(stream);
    for (std::size_t i = 0; i < transfer->arrays.size(); ++i) {
      const ArrayLayout& array = transfer->arrays[i];
      const auto* in =
          static_cast<std::uint8_t*>(transfer->inbox->memory.get()) + array.offset_bytes;
      void* out = offer_->memory[i].get();
      if (array.unfinished || array.table_dtype) {
        const int channels = static_cast<int>(array.shape[1]);
        const FinishJob job{array.table_dtype ? Finishing{*array.table_dtype, array.channels_last}
                                              : make_finishing(setup_.finish, channels),
                            in,
                            static_cast<std::uint8_t*>(out),
                            static_cast<int>(array.shape[0]),
                            channels,
                            static_cast<int>(array.shape[2] * array.shape[3]),
                            array.has_params
                                ? reinterpret_cast<const EraseMixParams*>(in - array.params_bytes())
                                : nullptr,
                            static_cast<int>(array.shape[3]),
                            array.table_dtype ? in - array.params_bytes() : nullptr};
        check_cuda(launch_finish(job, stream), "launch the finishing kernel");
      } else if (array.is_narrowed) {
        check_cuda(launch_widen(in, static_cast<std::int64_t*>(out), array.size_bytes(), stream),
                   "launch the kernel that widens masks");
      } else {
        check_cuda(cudaMemcpyAsync(out, in, array.size_bytes(), cudaMemcpyDeviceToDevice, stream),
                   "copy an array on the GPU");
      }
    }
    offer_->content = transfer;
    transfer->inbox->read = offer_->finished = Event(gpu_, stream);
    transfer->inbox->holder.reset();
    std::erase_if(unfinished_, [&](const auto& queued) { return queued.lock() == transfer; });
  }

  void await_copy_queued(const Transfer& transfer) {
    await([&](std::chrono::milliseconds slice) {
      std::unique_lock lock(mutex_);
      const auto has_news = [&] { return transfer.copied || error_; };
      if (!has_news() && slice > 0ms) copy_queued_.wait_for(lock, slice, has_news);
      if (error_) std::rethrow_exception(error_);
      return transfer.copied.has_value();
    });
  }

  /// A withdrawn batch may have been finished into it, and its memory is about to be given back.
  void await_offer_unused() {
    await([&](std::chrono::milliseconds slice) {
      if (slice > 0ms) std::this_thread::sleep_for(200us);
      const std::lock_guard lock(mutex_);
      return !offer_ || !offer_->finished || offer_->finished->is_complete();
    });
  }

  void await(const Attempt& attempt) const {
    if (wait_for(setup_.timeout, attempt)) return;
    fail<ServiceError>(
        "GPU {} did not take a batch within {} s; look for a hung kernel or "
        "collective, or raise timeout",
        gpu_, setup_.timeout.count());
  }

  std::unique_ptr<Offer> make_offer(std::vector<ArrayLayout> layouts, const Consumer& consumer) {
    if (layouts.front().shape[0] == 0) return nullptr;
    auto offer = std::make_unique<Offer>(Offer{std::move(layouts)});
    for (const ArrayLayout& layout : offer->layouts) {
      offer->memory.push_back(consumer.allocate
                                  ? consumer.allocate(layout)
                                  : pool_->take(layout.size_bytes(), consumer.stream));
    }
    if (consumer.stream)
      offer->allocated.emplace(gpu_, static_cast<cudaStream_t>(*consumer.stream));
    return offer;
  }

  std::unique_ptr<Offer> exchange_offer(std::unique_ptr<Offer> offer) {
    const std::lock_guard lock(mutex_);
    return std::exchange(offer_, std::move(offer));
  }

  const Setup setup_;
  const int gpu_;
  const std::shared_ptr<CUstream_st> copy_stream_;
  const std::shared_ptr<CUstream_st> finish_stream_;
  const std::shared_ptr<BlockPool> pool_;

  // For the stream's thread alone.
  std::size_t slot_bytes_ = 0;
  std::deque<Copy> copies_;
  std::vector<std::shared_ptr<void>> outgrown_;

  // Guarded by mutex_. Only the trainer's thread changes which offer there is.
  std::mutex mutex_;
  std::condition_variable copy_queued_;
  std::array<Inbox, 2> inboxes_;
  std::deque<std::weak_ptr<Transfer>> unfinished_;
  std::unique_ptr<Offer> offer_;
  std::exception_ptr error_;
};

}  // namespace

std::shared_ptr<Stager> make_device_stager(const Stager::Setup& setup, int device) {
  if (const std::string reason = why_no_gpu(); !reason.empty()) {
    fail<ConfigError>("cannot use GPU {}: {}", device, reason);
  }
  const GpuScope scope(device);
  return {new DeviceStager(setup, device), [setup](DeviceStager* stager) {
            const auto deadline = setup.closing_deadline();
            const bool is_drained = stager->drain(deadline);
            is_drained ? delete stager : keep_for_ever(stager);
            if (!is_drained || !Fence::finish(deadline)) setup.warn_of_hung_gpu();
          }};
}

}  // namespace stoker
