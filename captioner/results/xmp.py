"""A picture's description and alt text in XMP, changed without disturbing anything else in the packet."""

from collections.abc import Callable, Iterator
from pathlib import Path
from xml.dom.minidom import Attr, Document, Element, Text
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString
from PIL import ExifTags, IptcImagePlugin

from captioner.pictures.loading import ImageError, blaming, open_header, open_regular_file
from captioner.results.candidates import one_line

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
Field = tuple[str, str, str]  # Its usual prefix, its namespace and its name.
DESCRIPTION: Field = ("dc", "http://purl.org/dc/elements/1.1/", "description")
TIFF_DESCRIPTION: Field = ("tiff", "http://ns.adobe.com/tiff/1.0/", "ImageDescription")  # Immich writes both.
ALT_TEXT: Field = ("Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "AltTextAccessibility")
IPTC_CAPTION = (2, 120)
MAX_BYTES = 20_000_000
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()

_NOT_IN_XML = dict.fromkeys([*range(0x20), 0xFFFE, 0xFFFF, *range(0xD800, 0xE000)], "\ufffd")
# minidom writes an attribute's line breaks and tabs as they are, and a parser would read those back as spaces.
_HIDE_BREAKS = str.maketrans("\n\r\t", "\1\2\3")
_ESCAPE_BREAKS = str.maketrans({"\1": "&#10;", "\2": "&#13;", "\3": "&#9;"})


class Xmp:
    def __init__(self, packet: bytes = EMPTY) -> None:
        self._document: Document = parseString(packet, forbid_dtd=True)
        roots = self._document.getElementsByTagNameNS(RDF, "RDF")
        if not roots:
            raise ValueError("it has no rdf:RDF element")
        self._root = roots[0]

    @classmethod
    def read(cls, file: Path) -> "Xmp":
        if file.stat().st_size > MAX_BYTES:
            raise ImageError(f"{file}: over the limit of {MAX_BYTES // 10**6} MB for a sidecar")
        with blaming(file):
            packet = file.read_bytes()
        try:
            return cls(packet if packet.strip() else EMPTY)
        except (ExpatError, ValueError, LookupError, RecursionError) as error:
            raise ImageError(f"{file}: not XMP that can be read ({error}); mend it or move it away") from None

    def description(self) -> str | None:
        """In the default language if it has one."""
        return next(
            (one_line(_text(node)) for field in (DESCRIPTION, TIFF_DESCRIPTION) for node in self._values(field)), None
        )

    def describe(self, caption: str, is_ours: Callable[[str], bool]) -> None:
        """Replace the description, and each copy of it. A translation stays, as does alt text that a person wrote."""
        old, caption = self.description(), caption.translate(_NOT_IN_XML)
        for field in (DESCRIPTION, TIFF_DESCRIPTION, ALT_TEXT):
            values = self._values(field)
            for node in values:
                if (text := one_line(_text(node))) == old or is_ours(text):
                    self._set_text(node, caption)
            if caption and not values and field != TIFF_DESCRIPTION:
                self._add(field, caption)

    def update_alt_text(self, description: str, is_ours: Callable[[str], bool]) -> bool:
        """Replace alt text that is a copy of an earlier description. Return whether there was any."""
        texts = ((node, one_line(_text(node))) for node in self._values(ALT_TEXT))
        description = description.translate(_NOT_IN_XML)
        stale = [node for node, text in texts if text != description and is_ours(text)]
        for node in stale:
            self._set_text(node, description)
        return bool(stale)

    def to_bytes(self) -> bytes:
        for element in self._document.getElementsByTagName("*"):
            for attribute in element.attributes.values():
                attribute.value = attribute.value.translate(_HIDE_BREAKS)
        lines = "".join(f"{node.toxml()}\n" for node in self._document.childNodes)
        return lines.translate(_ESCAPE_BREAKS).encode()

    def _subjects(self) -> list[Element]:
        """Deeper rdf:Description elements describe something else, such as a face."""
        return list(_children(self._root, RDF, "Description"))

    def _properties(self, field: Field) -> Iterator[Element | Attr]:
        _, namespace, name = field
        for subject in self._subjects():
            yield from _children(subject, namespace, name)
            if attribute := subject.getAttributeNodeNS(namespace, name):
                yield attribute

    def _values(self, field: Field) -> list[Element | Attr]:
        """The nodes that hold the field's text, with the default language first."""
        nodes: list[Element | Attr] = []
        for node in self._properties(field):
            items = node.getElementsByTagNameNS(RDF, "li") if isinstance(node, Element) else []
            nodes += sorted(items, key=lambda item: item.getAttribute("xml:lang") != "x-default") or [node]
        return [node for node in nodes if _text(node).strip()]

    def _set_text(self, node: Element | Attr, text: str) -> None:
        if isinstance(node, Attr):
            node.value = text
        else:
            del node.childNodes[:]
            node.appendChild(self._document.createTextNode(text))

    def _add(self, field: Field, text: str) -> None:
        prefix, namespace, name = field
        for subject in self._subjects():  # An empty property may be there, and XMP allows only one.
            for empty in list(_children(subject, namespace, name)):
                subject.removeChild(empty)
            if subject.hasAttributeNS(namespace, name):
                subject.removeAttributeNS(namespace, name)
        if not self._subjects():
            self._append(self._root, RDF, f"{self._root.prefix}:Description").setAttribute(
                f"{self._root.prefix}:about", ""
            )
        subject = self._subjects()[0]
        element = self._append(subject, namespace, f"{prefix}:{name}")
        element.setAttribute(f"xmlns:{prefix}", namespace)
        if subject.prefix != "rdf":
            element.setAttribute("xmlns:rdf", RDF)
        item = self._append(self._append(element, RDF, "rdf:Alt"), RDF, "rdf:li")
        item.setAttribute("xml:lang", "x-default")
        self._set_text(item, text)
        subject.appendChild(self._document.createTextNode("\n  "))

    def _append(self, parent: Element, namespace: str, name: str) -> Element:
        return parent.appendChild(self._document.createElementNS(namespace, name))


def _children(parent: Element, namespace: str, name: str) -> Iterator[Element]:
    elements = (node for node in parent.childNodes if isinstance(node, Element))
    return (node for node in elements if (node.namespaceURI, node.localName) == (namespace, name))


def _text(node: Element | Attr) -> str:
    if isinstance(node, Attr):
        return node.value
    return "".join(child.data for child in node.childNodes if isinstance(child, Text))


def embedded_description(picture: Path) -> str | None:
    """The description inside a picture's file, from XMP, IPTC or EXIF, unless it is a camera's."""
    try:
        with open_regular_file(picture) as file, blaming(picture):
            image = open_header(file, str(picture))
            packet = image.info.get("xmp")
            texts = [
                Xmp(packet.rstrip(b"\0")).description() if packet else None,
                (IptcImagePlugin.getiptcinfo(image) or {}).get(IPTC_CAPTION),
                # Asking a PNG for EXIF that is not in its header would decode the whole picture.
                image.getexif().get(ExifTags.Base.ImageDescription)
                if image.format != "PNG" or "exif" in image.info
                else None,
            ]
    except ImageError:  # Broken metadata describes nothing, and a broken picture is named when it is loaded.
        return None
    for text in texts:
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        if isinstance(text, str) and not _is_cameras(text := one_line(text.strip("\0"))):
            return text
    return None


def _is_cameras(text: str) -> bool:
    """Cameras leave a text in capitals, such as "OLYMPUS DIGITAL CAMERA", or one small word, such as "default"."""
    return text.isascii() and (text == text.upper() or (text.islower() and " " not in text))
