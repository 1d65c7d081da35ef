project(
  'gar',
  'c',
  'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release'],
)

py = import('python').find_installation(pure: false)

subdir('src/gar/_core')

install_subdir(
  'src/gar',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: ['_core/meson.build'],
)
