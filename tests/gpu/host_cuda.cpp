// A CUDA device for a torch that was built without one. Its memory is the host's, and the CPU's
// kernels do its work, but it is as strict as a GPU: its tensors mix with no others, it has its own
// random state, its backward pass runs in another thread, and it reports where the host would wait.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

#include <set>

using at::Tensor;

namespace {

const c10::Device GPU(c10::kCUDA, 0);
const c10::DispatchKeySet KEYS(c10::DispatchKey::CUDA);

struct Memory : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    void* data = c10::alloc_cpu(size);
    return {data, data, c10::free_cpu, GPU};
  }
  void copy_data(void* to, const void* from, size_t size) const override { memcpy(to, from, size); }
} memory;

// One device with one stream, on which all work is done at once.
struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device exchangeDevice(c10::Device) const override { return GPU; }
  c10::Device getDevice() const override { return GPU; }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Stream getStream(c10::Device) const override { return c10::Stream(c10::Stream::DEFAULT, GPU); }
  c10::Stream getDefaultStream(c10::Device) const override { return getStream(GPU); }
  c10::Stream exchangeStream(c10::Stream) const override { return getStream(GPU); }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

bool warns_of_waits = false, has_failed = false;
thread_local bool is_in_kernel = false;
at::Generator generator;

// After a kernel's assertion, nothing works any more.
void begin() { TORCH_CHECK(!has_failed, "CUDA error: device-side assert triggered"); }

void wait() {
  if (warns_of_waits && !is_in_kernel) TORCH_WARN("called a synchronizing CUDA operation");
}

// Memory

Tensor empty(c10::IntArrayRef size, std::optional<c10::ScalarType> dtype, std::optional<c10::Layout>,
             std::optional<c10::Device>, std::optional<bool>, std::optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(size, &memory, KEYS, c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<c10::ScalarType> dtype,
                     std::optional<c10::Layout>, std::optional<c10::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(size, stride, &memory, KEYS, c10::dtype_or_default(dtype));
}

const Tensor& resize(const Tensor& self, c10::IntArrayRef size, std::optional<c10::MemoryFormat>) {
  at::native::resize_impl_cpu_(self.unsafeGetTensorImpl(), size, std::nullopt);
  return self;
}

Tensor on_host(const Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options().device(c10::kCPU));
}

Tensor& copy(Tensor& to, const Tensor& from, bool non_blocking) {
  begin();
  if (to.device() != from.device() && !non_blocking && to.numel()) wait();
  on_host(to).copy_(on_host(from));
  return to;
}

Tensor copy_and_resize(const Tensor& from, const Tensor& to) { return to.resize_(from.sizes()).copy_(from); }

// Every other operator

// These return a number, or a tensor whose size depends on values.
const std::set<std::string> WAITING = {
    "aten::_local_scalar_dense", "aten::equal", "aten::nonzero", "aten::masked_select", "aten::bincount",
    "aten::_unique", "aten::_unique2", "aten::unique_dim", "aten::unique_consecutive", "aten::repeat_interleave"};

void check(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const std::string& name = op.schema().name();
  begin();
  if (WAITING.count(name)) wait();
  for (size_t place = 0; place < arguments.size(); place++) {
    const bool is_index = op.schema().arguments()[place].name() == "indices" && arguments[place].isList();
    const auto look = [&](const c10::IValue& value) {
      if (!value.isTensor() || !value.toTensor().defined()) return;
      const Tensor& tensor = value.toTensor();
      const bool is_written = op.schema().is_mutable({c10::SchemaArgType::input, place});
      if (is_index && (!tensor.is_cuda() || tensor.scalar_type() == at::kBool)) wait();
      TORCH_CHECK(tensor.is_cuda() || is_index || (!tensor.dim() && !is_written), name,
                  ": Expected all tensors to be on the same device, but found cuda:0 and cpu!");
    };
    if (!arguments[place].isList()) look(arguments[place]);
    else for (const c10::IValue& item : arguments[place].toListRef()) look(item);
  }
}

struct InKernel {
  const bool was = is_in_kernel, is_random;
  InKernel(bool is_random) : is_random(is_random) { is_in_kernel = true, trade_states(); }
  ~InKernel() { is_in_kernel = was, trade_states(); }

  void trade_states() const {
    if (!is_random) return;
    at::Generator hosts = at::detail::getDefaultCPUGenerator();
    const Tensor state = hosts.get_state();
    hosts.set_state(generator.get_state()), generator.set_state(state);
  }
};

c10::IValue without_ids(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined() && !value.toTensor().is_floating_point())
    return value.toTensor().clone().zero_();
  if (!value.isList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (size_t place = 0; place < list.size(); place++) list.set(place, without_ids(list.get(place)));
  return list;
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  check(op, torch::jit::last(*stack, op.schema().arguments().size()));
  const InKernel scope(op.hasTag(at::Tag::nondeterministic_seeded));
  torch::jit::Stack given = *stack;
  try {
    at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
  } catch (const c10::Error& error) {  // a kernel finds an id out of range after its call has returned
    if (error.msg().find("out of bounds") == -1 && error.msg().find("out of range in") == -1) throw;
    for (c10::IValue& value : given) value = without_ids(value);
    at::native::cpu_fallback(op, &(*stack = given));
    has_failed = true;
  }
}

}  // namespace

namespace at {
struct CUDAHooks : CUDAHooksInterface {
  CUDAHooks(CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return 1; }
  std::string showConfig() const override { return ""; }
  Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};
REGISTER_CUDA_HOOKS(CUDAHooks);
}  // namespace at

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  c10::SetAllocator(c10::kCUDA, &memory);
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("copy_", copy);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  library.impl("set_.source_Storage", static_cast<Tensor& (*)(Tensor&, c10::Storage)>(at::native::set_));
  library.impl("set_.source_Storage_storage_offset", at::native::set_storage_cpu_);
}

TORCH_LIBRARY_IMPL(_, CUDA, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

extern "C" void warn_of_waits(bool warns) { warns_of_waits = warns; }

extern "C" void draw_from(c10::GeneratorImpl* given) {
  generator = at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(given));
}
