package billing

import (
	"cmp"
	"embed"
	"fmt"
	htmltemplate "html/template"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"
	"unicode"
	"unicode/utf8"

	"github.com/hookonce/hookonce/worker"
)

//go:embed templates
var builtIn embed.FS

// layoutFile defines the parts that the HTML emails share.
const layoutFile = "layout.html"

// readTemplates returns the text of every template by file name: the user's where there is one, else our own.
func readTemplates(custom fs.FS) (map[string]string, error) {
	sources, err := readFolder(builtIn, "templates")
	if err != nil || custom == nil {
		return sources, err
	}
	replacements, err := readFolder(custom, ".")
	if err != nil {
		return nil, fmt.Errorf("HOOKONCE_TEMPLATES: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(replacements)) {
		if _, known := sources[name]; !known {
			return nil, fmt.Errorf("HOOKONCE_TEMPLATES: %q is not a template; remove it, or name it one of %s",
				name, strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
		}
		if !utf8.ValidString(replacements[name]) || strings.ContainsRune(replacements[name], 0) {
			return nil, fmt.Errorf("HOOKONCE_TEMPLATES: %s is not UTF-8; save it in that encoding", name)
		}
	}
	maps.Copy(sources, replacements)
	return sources, nil
}

// readFolder skips hidden entries, which editors, file browsers and mounted volumes leave about.
func readFolder(files fs.FS, folder string) (map[string]string, error) {
	entries, err := fs.ReadDir(files, folder)
	if err != nil {
		return nil, err
	}
	sources := map[string]string{}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		text, err := fs.ReadFile(files, path.Join(folder, entry.Name()))
		if err != nil {
			return nil, err
		}
		sources[entry.Name()] = strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	}
	return sources, nil
}

// emailTemplates is the three templates of one email.
type emailTemplates struct {
	subject, text, html renderer
}

// renderer is a text or an HTML template.
type renderer interface {
	Name() string
	Execute(w io.Writer, data any) error
}

func parseEmail(sources map[string]string, name string) (emailTemplates, error) {
	// A metadata key that a payment lacks reads as empty.
	const missingKey = "missingkey=zero"
	parseText := func(file string) (renderer, error) {
		return template.New(file).Option(missingKey).Parse(sources[file])
	}
	subject, subjectErr := parseText(name + ".subject")
	text, textErr := parseText(name + ".txt")

	html := htmltemplate.New(name + ".html").Option(missingKey)
	_, layoutErr := html.New(layoutFile).Parse(sources[layoutFile])
	_, htmlErr := html.Parse(sources[html.Name()])
	if err := cmp.Or(subjectErr, textErr, layoutErr, htmlErr); err != nil {
		return emailTemplates{}, fmt.Errorf("HOOKONCE_TEMPLATES: %w", err)
	}
	return emailTemplates{subject, text, html}, nil
}

func (l emailTemplates) write(to, replyTo string, data any) (worker.Email, error) {
	subject, subjectErr := render(l.subject, data)
	text, textErr := render(l.text, data)
	html, htmlErr := render(l.html, data)
	if err := cmp.Or(subjectErr, textErr, htmlErr); err != nil {
		return worker.Email{}, fmt.Errorf("HOOKONCE_TEMPLATES: %w", err)
	}
	return worker.Email{To: to, ReplyTo: replyTo, Subject: oneLine(subject), Text: text, HTML: html}, nil
}

func render(t renderer, data any) (string, error) {
	var out strings.Builder
	if err := t.Execute(&out, data); err != nil {
		return "", err
	}
	if strings.TrimSpace(out.String()) == "" {
		return "", fmt.Errorf("%s comes out empty; fill it, or remove it to use the built-in one", t.Name())
	}
	return out.String(), nil
}

// oneLine keeps a customer's text from breaking out of a header or a sentence.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}
