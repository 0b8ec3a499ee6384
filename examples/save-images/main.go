// Save-images saves a GPU image as JPEG from many goroutines, and as TIFF. All of it happens on the image's own
// GPU: unlike with a bare codec library, no goroutine starts a context on GPU 0.
//
//	go run ./examples/save-images -gpu 1 -out /tmp/images
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"io"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/image/tiff"
	"golang.org/x/sync/errgroup"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/cuda"
	"github.com/gpupin/gpupin/nvjpeg"
)

func main() {
	selector := flag.String("gpu", "nvidia", "the GPU to use")
	folder := flag.String("out", ".", "the folder for the files")
	flag.Parse()
	if err := run(*selector, *folder); err != nil {
		log.Fatal(err)
	}
}

func run(selector, folder string) error {
	gpu, err := gpupin.Select(context.Background(), selector)
	if err != nil {
		return err
	}
	dev, err := cuda.Open(gpu)
	if err != nil {
		return err
	}
	defer dev.Close()
	img, err := dev.UploadImage(gradient(), cuda.RGB8)
	if err != nil {
		return err
	}

	var group errgroup.Group
	for quality := 20; quality <= 100; quality += 20 {
		group.Go(func() error {
			return save(folder, fmt.Sprintf("gradient-%d.jpg", quality), func(w io.Writer) error {
				return nvjpeg.Encode(w, img, &nvjpeg.Options{Quality: quality})
			})
		})
	}
	group.Go(func() error {
		picture, err := img.Download()
		if err != nil {
			return err
		}
		return save(folder, "gradient.tiff", func(w io.Writer) error { return tiff.Encode(w, picture, nil) })
	})
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("saved six files in %s from GPU %v\n", folder, gpu)
	return nil
}

func save(folder, name string, encode func(io.Writer) error) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(folder, name))
	if err != nil {
		return err
	}
	return errors.Join(encode(file), file.Close())
}

func gradient() image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, 256, 256))
	for y := range 256 {
		for x := range 256 {
			picture.SetRGBA(x, y, color.RGBA{uint8(x), uint8(y), 128, 255})
		}
	}
	return picture
}
