// Copies a gateway's only store with net/http, resuming files that are partly there.
//
//	download URL DEST NAME...
//
// $TOKEN is the bearer token and $SSL_CERT_FILE the CA, if there are any.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func send(method, address string, offset int64, status int) *http.Response {
	request := must(http.NewRequest(method, address, nil))
	if token := os.Getenv("TOKEN"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		status = http.StatusPartialContent
	}
	response := must(http.DefaultClient.Do(request))
	if response.StatusCode != status {
		log.Fatalf("%s %s: %s", method, address, response.Status)
	}
	return response
}

func download(address, path string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		log.Fatal(err)
	}
	file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	defer file.Close()
	response := send(http.MethodGet, address, must(file.Stat()).Size(), http.StatusOK)
	defer response.Body.Close()
	must(io.Copy(file, response.Body))
}

func main() {
	opened := send(http.MethodPost, os.Args[1]+"/readers", 0, http.StatusCreated)
	opened.Body.Close()
	reader := opened.Header.Get("Location")
	files := strings.Replace(reader, "/readers/", "/files/", 1)
	for _, name := range os.Args[3:] {
		escaped := (&url.URL{Path: "/" + name}).EscapedPath()
		download(files+escaped, filepath.Join(os.Args[2], name))
	}
	send(http.MethodDelete, reader, 0, http.StatusNoContent).Body.Close()
}
