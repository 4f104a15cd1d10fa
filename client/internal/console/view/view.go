// Package view is how the console looks: its templates, its assets, and the functions that format what they show.
//
// Whatever comes from a cluster reaches a browser only through html/template. The scripts never build markup; they
// fetch a page and move its elements.
package view

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

//go:embed assets templates
var files embed.FS

// templates has a set for each file in templates/pages. Commands other than the console do not pay for parsing them.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/*.html"))
	pages := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/pages/*.html") // fails only for a bad pattern
	for _, name := range names {
		set := template.Must(template.Must(shared.Clone()).ParseFS(files, name))
		pages[strings.TrimSuffix(path.Base(name), ".html")] = set
	}
	return pages
})

// Render writes the page, or nothing if it returns an error.
func (p *Page) Render(w http.ResponseWriter, status int, name string) error {
	var body bytes.Buffer
	p.Template = name
	if err := templates()[name].ExecuteTemplate(&body, "layout", p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // fails only if the client has left
	return nil
}

// assetsPrefix changes with any asset, so that browsers may keep them for ever.
var assetsPrefix = sync.OnceValue(func() string {
	sum := sha256.New()
	_ = fs.WalkDir(files, "assets", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := files.ReadFile(name) // a directory has none
		sum.Write(content)
		return nil
	})
	return fmt.Sprintf("/assets/%x/", sum.Sum(nil)[:6])
})

// Assets serves the scripts, styles and images below /assets/.
func Assets() http.Handler {
	return http.StripPrefix(assetsPrefix(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
		http.ServeFileFS(w, r, files, "assets/"+r.URL.Path)
	}))
}
