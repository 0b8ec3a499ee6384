package egl

const libraryName = "libEGL.so.1"
