fs = import('fs')
cc = meson.get_compiler('c')
if cc.get_argument_syntax() != 'gcc'
  error('gar needs GCC or Clang')
endif

checked = get_option('bounds_checks') ? 'True' : 'False'
cython_args = [
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=@0@,initializedcheck=@0@'.format(checked),
  '-X', 'wraparound=False,cdivision=True,auto_pickle=False,freethreading_compatible=True',
]

# None of these changes a value. Loops vectorise only once all that they call is inlined.
c_args = ['-fno-math-errno', '-fno-trapping-math', '-ffp-contract=off']
if not get_option('bounds_checks')
  c_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
endif
c_args += cc.get_supported_arguments('-Wno-unused-function')

dynamics_args = cc.get_supported_arguments(
  '--param=sra-max-scalarization-size-Ospeed=2048',  # keeps structs of vectors in registers
  '-Wno-maybe-uninitialized',  # it takes a vector that is filled lane by lane for unset
  '-fno-tree-loop-distribute-patterns',  # it turns copies of a few vectors into calls
  '-fno-gcse-after-reload',  # these two would keep values in registers that the arms need
  '-fno-gcse-lm',
  '-falign-functions=64',  # so that speed does not change with unrelated code
  '-falign-loops=32',
)
numpy_headers = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
dynamics_args += [
  '-I' + numpy_headers.stdout().strip(),
  '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION',
]

# Name: [bytes in a vector, flags]. `cpu.pyx` tests for the same features.
instruction_sets = {'portable': [16, []]}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': [32, ['-mavx2', '-mfma']],
    'avx512': [
      64,
      ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma', '-mprefer-vector-width=512'],
    ],
  }
endif

headers = files(
  'arrays.pxd',
  'chain.pxd',
  'chain_pullback.pxd',
  'control.pxd',
  'dense.pxd',
  'friction.pxd',
  'integrator.pxd',
  'job.pxd',
  'lanes.pxd',
  'layout.pxd',
  'muscles.pxd',
  'observation.pxd',
  'pointwise.pxd',
  'programs.pxd',
  'pullbacks.pxd',
  'regressor.pxd',
  'rollouts.pxd',
  'series.pxd',
  'simd.pxd',
  'spatial.pxd',
  'stiction.pxd',
  'stops.pxd',
  'sums.pxd',
  'tiles.pxd',
  'triangle.pxd',
  'trig.pxd',
  'two_link.pxd',
  'vectors.pxd',
  'workspace.pxd',
  'xla.pxd',
)

# Module: [source, C type, its bytes, flags]
kernels = {
  'dynamics64': ['dynamics', 'double', 8, dynamics_args],
  'dynamics32': ['dynamics', 'float', 4, dynamics_args],
  'filters': ['filters', 'double', 8, []],
  'model': ['model', 'double', 8, []],
  'planning': ['planning', 'double', 8, []],
  'steps': ['steps', 'double', 8, []],
  'trials': ['trials', 'double', 8, []],
}

py.extension_module(
  'cpu',
  'cpu.pyx',
  cython_args: ['-X', 'freethreading_compatible=True'],
  install: true,
  subdir: 'gar/_core',
)

threads = dependency('threads')
foreach isa, target : instruction_sets
  foreach kernel, spec : kernels
    name = kernel + '_' + isa
    py.extension_module(
      name,
      custom_target(
        input: spec[0] + '.pyx',
        output: name + '.c',
        depend_files: headers,
        command: [
          meson.get_compiler('cython').cmd_array(),
          cython_args,
          ['-3', '--module-name', 'gar._core.' + name, '@INPUT@', '-o', '@OUTPUT@'],
        ],
      ),
      c_args: c_args + spec[3] + target[1] + [
        '-DGAR_REAL=' + spec[1],
        '-DGAR_BITS=uint@0@_t'.format(8 * spec[2]),
        '-DGAR_FMA=@0@'.format((isa != 'portable' or host_machine.cpu_family() == 'aarch64').to_int()),
        '-DGAR_BYTES=@0@'.format(target[0]),
        '-DGAR_WIDTH=@0@'.format(target[0] / spec[2]),
      ],
      dependencies: [cc.find_library('m', required: false), threads],
      install: true,
      subdir: 'gar/_core',
    )
  endforeach
endforeach
