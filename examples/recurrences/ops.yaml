- op: ema
  doc: An exponential moving average. decay may differ by lane, by step, or both.
  args: (Tensor x, Tensor decay, int axis = 0)
  carry:
    h: 0
  formula: |
    h = decay * h + (1 - decay) * x
    out = h

- op: state_space_scan
  doc: A diagonal state-space model whose step size dt depends on the input, as in Mamba.
  args: >-
    (Tensor x, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor start = None, int axis = 0,
    bool reverse = false)
  carry:
    h: start
  formula: |
    h = exp(dt * a) * h + dt * b * x
    out = c * h

- op: biquad
  doc: A second-order filter in transposed direct form II, with a0 = 1.
  args: (Tensor x, Tensor b0, Tensor b1, Tensor b2, Tensor a1, Tensor a2, int axis = -1)
  carry:
    z1: 0
    z2: 0
  formula: |
    out = b0 * x + z1
    z1 = b1 * x - a1 * out + z2
    z2 = b2 * x - a2 * out

- op: spiking_neuron
  doc: Leaky integrate-and-fire. A spike is 0 or 1, and has the slope of a steep sigmoid.
  args: (Tensor current, Tensor leak, float threshold = 1, float steepness = 4, int axis = 0)
  output: Tensor(spikes), Tensor(voltage)
  carry:
    voltage: 0
  formula: |
    charged = leak * voltage + current
    soft = sigmoid(steepness * (charged - threshold))
    spikes = (charged > threshold) + (soft - detach(soft))
    voltage = charged - threshold * spikes
  surrogate: true
